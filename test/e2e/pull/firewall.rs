//! member3 in a network namespace of its own, with nothing but loopback. Its one way out is a relay to the hub.

use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};

use http::Method;
use rustix::process::Signal;

use crate::proxy::proxy;
use convoy_test::objects::*;
use convoy_test::*;

/// Ending the first process of the PID namespace ends all.
const INSIDE: &str = r#"ip link set lo up
"$1" "$2" "$3" &
shift 3
for process; do
  # The controller manager gives up on an API server that is slow to start.
  until xargs -0 env <"$process.command" 2>>"$process.log"; do sleep 1; done &
done
wait"#;

fn relay_to(hub: String, listener: UnixListener) {
    std::thread::spawn(move || {
        for inside in listener.incoming().flatten() {
            let Ok(outside) = TcpStream::connect(&hub) else { continue };
            outside.set_nodelay(true).unwrap();
            let (from_inside, from_outside) = (inside.try_clone().unwrap(), outside.try_clone().unwrap());
            std::thread::spawn(move || {
                (std::io::copy(&mut &from_inside, &mut &outside), outside.shutdown(Shutdown::Both))
            });
            std::thread::spawn(move || {
                (std::io::copy(&mut &from_outside, &mut &inside), inside.shutdown(Shutdown::Both))
            });
        }
    });
}

#[test]
fn a_member_that_accepts_no_connection_is_served() {
    let fed = &*Federation::start(&["--pull-members=1"]);
    let ns = &fed.namespace("walled");
    let (data, processes) =
        (fed.dir.join("data"), ["convoy-agent-member3", "member3-controller-manager", "member3-apiserver"]);
    for process in processes {
        let command = std::fs::read(format!("/proc/{}/cmdline", fed.pid(process).as_raw_nonzero())).unwrap();
        std::fs::write(data.join(format!("{process}.command")), command).unwrap();
        fed.stop(process, Signal::KILL);
    }
    let [hub, member] = [&fed.hub, &fed.members[2]].map(|api| api.address().trim_start_matches("https://").to_owned());
    relay_to(hub.clone(), UnixListener::bind(data.join("hub.sock")).unwrap());
    let mut namespace = Command::new("unshare");
    namespace.args(["--map-root-user", "--net", "--pid", "--kill-child", "bash", "-ec", INSIDE, "inside"]);
    namespace.args([env!("CARGO_BIN_EXE_convoy-relay"), hub.rsplit(':').next().unwrap(), "hub.sock"]).args(processes);
    let mut namespace = Background(namespace.current_dir(data).stdin(Stdio::null()).spawn().unwrap());

    let web = deployment(ns, "walled", 2);
    fed.hub.create(&[&policy(ns, "walled", &[&web], &on(&["member3"])), &web]);
    until_eq("the status", 2, || {
        assert_eq!(
            namespace.0.try_wait().unwrap(),
            None,
            "this test needs `ip`, and the right to make user namespaces"
        );
        fed.hub.get(&web)["status"]["replicas"].take()
    });
    let pods = format!("{}/api/v1/namespaces/{ns}/pods", proxy("member3"));
    until_eq("the pods", Some(2), || {
        Some(fed.hub.call(Method::GET, &pods, &Value::Null).ok()?["items"].as_array()?.len())
    });
    until_eq("readiness", "ClusterReady", || fed.readiness("member3"));
    assert!(TcpStream::connect(member).is_err());
}
