use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};

use super::*;

const DAY: Duration = Duration::from_hours(24);

fn subject() -> Subject {
    Subject {
        common_name: "web".into(),
        organizations: vec!["shop".into(), "staff".into()],
        hosts: vec!["web.shop.svc".into(), "127.0.0.1".into()],
    }
}

fn verifies(authority: &Authority, leaf: &Credential, host: &str) -> bool {
    let der = |credential: &Credential| CertificateDer::from_pem_slice(credential.cert_pem.as_bytes()).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(der(authority.credential())).unwrap();
    #[expect(deprecated, reason = "it lacks post-quantum key exchange, which checking a certificate does not use")]
    let provider = rustls::crypto::ring::default_provider();
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.into()).build().unwrap();
    verifier.verify_server_cert(&der(leaf), &[], &host.try_into().unwrap(), &[], UnixTime::now()).is_ok()
}

#[test]
fn a_leaf_verifies_only_for_its_hosts_and_under_its_authority() {
    let authority = Authority::generate("ca", DAY).unwrap();
    let leaf = authority.issue(&subject(), DAY).unwrap();
    assert!(verifies(&authority, &leaf, "web.shop.svc"));
    assert!(verifies(&authority, &leaf, "127.0.0.1"));
    assert!(!verifies(&authority, &leaf, "other.shop.svc"));
    assert!(!verifies(&Authority::generate("ca", DAY).unwrap(), &leaf, "web.shop.svc"));
}

#[test]
fn no_organization_is_dropped_silently() {
    let authority = Authority::generate("ca", DAY).unwrap();
    let leaf = authority.issue(&subject(), DAY).unwrap();
    assert_eq!(inspect(&leaf.cert_pem, |cert| Ok(cert.subject().to_string())).unwrap(), "CN=web, O=shop, O=staff");
    let three = Subject { organizations: vec!["a".into(), "b".into(), "c".into()], ..subject() };
    assert!(matches!(authority.issue(&three, DAY), Err(Error::TooManyOrganizations)));
}

#[test]
fn a_renewed_authority_and_the_old_one_trust_the_same_leaves() {
    let old = Authority::generate("ca", DAY).unwrap();
    let stored = Authority::from_pem(&old.credential().cert_pem, &old.credential().key_pem).unwrap();
    let new = stored.renewed(30 * DAY).unwrap();
    assert!(renewal_time(&new.credential().cert_pem).unwrap() > renewal_time(&old.credential().cert_pem).unwrap());
    assert!(verifies(&new, &old.issue(&subject(), DAY).unwrap(), "web.shop.svc"));
    assert!(verifies(&old, &new.issue(&subject(), DAY).unwrap(), "web.shop.svc"));
}

#[test]
fn renewal_is_due_with_a_third_of_the_life_left() {
    let cert = Authority::generate("ca", Duration::from_secs(90)).unwrap().credential.cert_pem;
    let end = inspect(&cert, |cert| Ok(cert.validity().not_after.timestamp())).unwrap();
    assert_eq!(end - renewal_time(&cert).unwrap().as_second(), 30);
}

#[test]
fn unusable_input_is_an_error() {
    let authority = Authority::generate("ca", DAY).unwrap();
    let (ca, leaf) = (authority.credential(), authority.issue(&subject(), DAY).unwrap());
    assert!(matches!(Authority::from_pem("junk", &ca.key_pem), Err(Error::UnreadableCertificate)));
    assert!(matches!(Authority::from_pem(&ca.cert_pem, "junk"), Err(Error::UnreadableKey)));
    assert!(matches!(Authority::from_pem(&ca.cert_pem, &leaf.key_pem), Err(Error::KeyMismatch)));
    assert!(matches!(Authority::from_pem(&leaf.cert_pem, &leaf.key_pem), Err(Error::NotAnAuthority)));
    assert!(matches!(Authority::generate("ca", Duration::MAX), Err(Error::Lifetime(_))));
}

#[test]
fn debug_output_holds_no_key() {
    assert!(!format!("{:?}", Authority::generate("ca", DAY).unwrap()).contains("PRIVATE KEY"));
}
