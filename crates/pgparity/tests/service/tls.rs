//! Who is let in.

use std::process::Command;

use serde_json::json;

use crate::certificates::{Authority, Identity};
use crate::client::Client;
use crate::fixture::Site;

const HEALTH: &str = "/api/v1/health";

fn is_turned_away(client: &Client) -> bool {
    client.send("GET", HEALTH, &[], "").is_err()
}

#[test]
fn the_handshake_needs_a_current_certificate_from_the_authority() {
    let site = Site::new();
    let service = site.start();
    service.admin.get(HEALTH).is(200);
    assert!(is_turned_away(&service.client(None)));
    assert!(is_turned_away(
        &service.client(Some(&Authority::new().issue("ann")))
    ));
    assert!(is_turned_away(
        &service.client(Some(&site.authority.issue_until(Some("ann"), 2001)))
    ));
    assert!(is_turned_away(&Client::plain(
        &service.address.replace("https", "http")
    )));
}

#[test]
fn a_name_that_is_missing_not_allowed_or_no_role_is_401() {
    let mut site = Site::new();
    let service = site.start();
    let nameless = service.client(Some(&site.authority.issue_until(None, 2999)));
    nameless.get(HEALTH).refuses(401, "one common name");
    for name in ["none", &"x".repeat(64)] {
        service
            .caller(&site, name)
            .get(HEALTH)
            .refuses(401, "cannot be a database role");
    }
    let [ann, bob] = ["ann", "bob"].map(|name| service.caller(&site, name));
    bob.get(HEALTH).is(200);
    site.set("server.allowed_common_names", json!(["ann"]));
    service.reload("reloaded");
    ann.get(HEALTH).is(200);
    bob.get(HEALTH).refuses(401, "allowed_common_names");
}

#[test]
fn a_reloaded_revocation_list_reaches_connections_that_are_already_open() {
    let mut site = Site::new();
    let [ann, bob] = ["ann", "bob"].map(|name| site.authority.issue(name));
    site.cli
        .write("crl", site.authority.revoke(&[], 2999).pem().unwrap());
    let service = site.set("server.client_crl_file", json!("crl")).start();
    let [as_ann, as_bob] = [&ann, &bob].map(|identity| service.client(Some(identity)));
    as_bob.get(HEALTH).is(200);

    site.cli
        .write("crl", site.authority.revoke(&[&bob], 2999).der());
    service.reload("reloaded");
    as_ann.get(HEALTH).is(200);
    as_bob.get(HEALTH).refuses(401, "revoked");

    site.cli
        .write("crl", Authority::new().revoke(&[], 2999).der());
    service.reload("not signed by an authority");
    as_bob.get(HEALTH).refuses(401, "revoked");

    site.cli
        .write("crl", site.authority.revoke(&[], 2001).der());
    service.reload("reloaded");
    as_ann.get(HEALTH).refuses(401, "list has expired");
}

#[test]
fn a_reload_takes_up_a_new_authority_and_server_certificate() {
    let mut site = Site::new();
    let service = site.start();
    service.admin.get(HEALTH).is(200);
    site.authority = Authority::new();
    site.write_certificates();
    service.reload("reloaded");
    let ann = site.authority.issue("ann");
    Client::secure(&service.address, &site.authority.pem(), Some(&ann))
        .get(HEALTH)
        .is(200);
    service.admin.get(HEALTH).refuses(401, "not valid");
}

#[test]
fn the_api_does_not_start_without_sound_certificates() {
    let mut site = Site::new();
    site.cli
        .write("server.key", site.authority.issue("other").key);
    site.cli
        .run(&["server"])
        .exits(2)
        .says("server.key: it is not the key of server.pem");
    site.cli.write("ca.pem", "");
    site.cli
        .run(&["server"])
        .exits(2)
        .says("ca.pem: it holds no PEM certificate");
    site.set("server.tls_cert_file", json!(""));
    site.cli
        .run(&["start", "-C", "api"])
        .exits(2)
        .says("the API needs certificates");
    site.cli
        .run(&["start"])
        .exits(2)
        .says("the API is off")
        .says("nothing to run");
}

/// A version 1 certificate for `ann`, as OpenSSL before 3.2 writes by default, with its own key.
fn first_version(authority: &Authority, not_after: &str) -> Identity {
    use base64::Engine;
    use rcgen::{KeyPair, PublicKeyData, SigningKey};
    fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
        let body = parts.concat();
        let length = match (body.len() as u16).to_be_bytes() {
            [0, short @ ..128] => vec![short],
            [0, low] => vec![0x81, low],
            [high, low] => vec![0x82, high, low],
        };
        [vec![tag], length, body].concat()
    }
    let ecdsa_with_sha384 = der(0x30, &[&der(6, &[b"\x2a\x86\x48\xce\x3d\x04\x03\x03"])]);
    let common_name = der(0x30, &[&der(6, &[b"\x55\x04\x03"]), &der(12, &[b"ann"])]);
    let (_, pem) = x509_parser::pem::parse_x509_pem(authority.pem().as_bytes()).unwrap();
    let key = KeyPair::generate().unwrap();
    let unsigned = der(
        0x30,
        &[
            &der(2, &[&[7]]),
            &ecdsa_with_sha384,
            pem.parse_x509().unwrap().subject().as_raw(),
            &der(
                0x30,
                &[
                    &der(0x17, &[b"000101000000Z"]),
                    &der(0x17, &[not_after.as_bytes()]),
                ],
            ),
            &der(0x30, &[&der(0x31, &[&common_name])]),
            &key.subject_public_key_info(),
        ],
    );
    let signature = KeyPair::from_pem(&authority.key())
        .unwrap()
        .sign(&unsigned)
        .unwrap();
    let signed = der(
        0x30,
        &[&unsigned, &ecdsa_with_sha384, &der(3, &[&[0], &signature])],
    );
    let text = base64::engine::general_purpose::STANDARD.encode(signed);
    Identity {
        certificate: format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n"),
        key: key.serialize_pem(),
        serial: 7,
    }
}

#[test]
fn a_version_1_certificate_is_held_to_the_same_checks() {
    let mut site = Site::new();
    site.cli
        .write("crl", site.authority.revoke(&[], 2999).der());
    let service = site.set("server.client_crl_file", json!("crl")).start();
    // Rustls will not present one.
    let curl = |identity: &Identity, version: &str| {
        let both = site.cli.write(
            "client.pem",
            format!("{}{}", identity.certificate, identity.key),
        );
        let mut curl = Command::new("curl");
        curl.args([
            "-qsS",
            "--noproxy",
            "*",
            "--tls-max",
            version,
            "--cacert",
            "ca.pem",
            "--cert",
        ]);
        let output = curl.arg(both).arg(format!("{}{HEALTH}", service.address));
        let output = output.current_dir(site.cli.dir()).output().unwrap();
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    };
    let good = first_version(&site.authority, "491231000000Z");
    for version in ["1.2", "1.3"] {
        assert!(
            curl(&good, version).contains("\"ok\""),
            "{}",
            curl(&good, version)
        );
        assert!(
            curl(&first_version(&Authority::new(), "491231000000Z"), version).starts_with("curl: ")
        );
        assert!(
            curl(&first_version(&site.authority, "010101000000Z"), version).starts_with("curl: ")
        );
    }
    site.cli
        .write("crl", site.authority.revoke(&[&good], 2999).der());
    service.reload("reloaded");
    assert!(curl(&good, "1.3").contains("revoked"));
}
