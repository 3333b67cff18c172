//! Joining and unjoining.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

fn member_flag(fed: &Federation, member: usize) -> String {
    format!("--cluster-kubeconfig={}", fed.members[member].kubeconfig.display())
}

#[test]
fn unjoin_leaves_nothing_in_the_member_and_join_brings_it_back() {
    let fed = Federation::start(&[]);
    let (ns, member, flag) = (&fed.namespace("leaving"), &fed.members[2], &member_flag(&fed, 2));
    let (web, prices) = (deployment(ns, "web", 6), config_map("default", "prices"));
    let even = weighted(&MEMBERS.map(|name| (name, 1)));
    fed.hub.create(&[&policy("", "all", &[&web, &prices], &even), &web, &prices]);
    fed.until_copies(&web, "/spec/replicas", &json!({"member1": 2, "member2": 2, "member3": 2}));

    fed.ctl(&["join", "member3", flag]).fails_with(&["has been registered"]);
    fed.ctl(&["join", "twin", flag]).fails_with(&["has been registered"]);
    fed.ctl(&["unjoin", "member3", flag, "--dry-run"]).ok();
    assert!(fed.hub.get(&cluster("member3"))["metadata"]["deletionTimestamp"].is_null());

    fed.ctl(&["unjoin", "member3", flag]).ok();
    fed.until_copies(&web, "/spec/replicas", &json!({"member1": 3, "member2": 3}));
    member.until_gone(&namespace(ns));
    let remains = member
        .kubectl(&[
            "get",
            "namespaces,configmaps,secrets,serviceaccounts,clusterroles,clusterrolebindings,deployments",
            "-A",
            "-o",
            "json",
        ])
        .ok();
    assert!(
        !remains.contains("karmada") && !remains.contains("convoy.dev"),
        "{:?}",
        remains.lines().find(|line| line.contains("karmada"))
    );
    assert!(
        fed.hub
            .list("v1", "Secret", "karmada-cluster")
            .iter()
            .all(|secret| !text(&secret["metadata"]["name"]).starts_with("member3"))
    );

    let made_meanwhile = namespace("meanwhile");
    fed.hub.create(&[&made_meanwhile]);
    assert_mentions(
        &fed.ctl(&["join", "member3", flag, "--cluster-region=north"]).ok(),
        &["cluster(member3) is joined successfully"],
    );
    fed.until_in(&made_meanwhile, &MEMBERS);
    fed.until_in(&prices, &MEMBERS);
    fed.hub.edit(&web, &json!({"spec": {"replicas": 9}}));
    fed.until_copies(&web, "/status/readyReplicas", &json!({"member1": 3, "member2": 3, "member3": 3}));

    fed.signal("member2-apiserver", Signal::STOP);
    fed.ctl(&["unjoin", "member2", &member_flag(&fed, 1), "--wait=1s", "--force"]).ok();
    fed.hub.until_gone(&cluster("member2"));
    fed.signal("member1-apiserver", Signal::KILL);
    fed.ctl(&["unjoin", "member1", "--wait=2m"]).ok();
    until_eq("the last member to take over", 9, || member.get(&web)["spec"]["replicas"].clone());
}

#[test]
fn a_wrong_name_or_context_leaves_nothing_half_made() {
    let fed = Federation::shared();
    let flag = &member_flag(&fed, 0);
    fed.ctl(&["join", "Not_A_Name", flag]).fails_with(&["Not_A_Name"]);
    fed.ctl(&["join", "fresh", flag, "--cluster-context=absent"]).fails_with(&["absent", "member1"]);
    fed.ctl(&["join", "fresh", "--cluster-kubeconfig=/absent/config"]).fails_with(&["/absent/config"]);
    fed.ctl(&["unjoin", "absent"]).fails_with(&["no cluster object absent"]);
    assert_eq!(fed.hub.get(&cluster("fresh")), Value::Null);
    assert_eq!(
        fed.members[0].get(&object("v1", "ServiceAccount", "karmada-cluster", "karmada-fresh", &json!({}))),
        Value::Null
    );
}

/// An HTTP proxy that opens tunnels to one address. It sends the head of each request that it gets.
fn proxy_to(target: String) -> (u16, mpsc::Receiver<String>) {
    let (listener, (heads, received)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let _ = heads.send(head.collect::<Vec<_>>().join("\n").to_lowercase());
            let server = TcpStream::connect(&target).unwrap();
            let _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    (port, received)
}

#[test]
fn a_member_is_reached_through_its_proxy_with_the_given_headers() {
    let fed = Federation::exclusive();
    let member = cluster("member1");
    let target = text(&fed.hub.get(&member)["spec"]["apiEndpoint"])
        .trim_start_matches("https://")
        .trim_end_matches('/')
        .to_owned();
    let (port, heads) = proxy_to(target.clone());
    fed.hub.edit(
        &member,
        &json!({"spec": {"proxyURL": format!("http://ada:pw@127.0.0.1:{port}"), "proxyHeader": {"X-Site": "a,b"}}}),
    );
    let head = heads.recv_timeout(std::time::Duration::from_mins(2)).unwrap();
    assert_mentions(
        &head,
        &[&format!("connect {target}"), "proxy-authorization: basic ywrhonb3", "x-site: a", "x-site: b"],
    );
    fed.settle(&fed.namespace("proxied"));
    fed.hub.edit(&member, &json!({"spec": {"proxyURL": null, "proxyHeader": null}}));
}
