//! A certificate authority for one test.

use std::sync::atomic::{AtomicU64, Ordering};

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationList,
    CertificateRevocationListParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyIdMethod,
    KeyPair, RevokedCertParams, date_time_ymd,
};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
    pub serial: u64,
}

fn params(name: Option<&str>) -> CertificateParams {
    let mut params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::OrganizationName, "tests");
    if let Some(name) = name {
        params.distinguished_name.push(DnType::CommonName, name);
    }
    params
}

impl Authority {
    pub fn new() -> Self {
        let mut params = params(Some("authority"));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(
            CertifiedIssuer::self_signed(
                params,
                KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap(),
            )
            .unwrap(),
        )
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn key(&self) -> String {
        self.0.key().serialize_pem()
    }

    pub fn issue(&self, name: &str) -> Identity {
        self.issue_until(Some(name), 2999)
    }

    pub fn issue_until(&self, name: Option<&str>, year: i32) -> Identity {
        static SERIAL: AtomicU64 = AtomicU64::new(200);
        let (mut params, serial) = (params(name), SERIAL.fetch_add(1, Ordering::Relaxed));
        params.serial_number = Some(serial.into());
        params.not_after = date_time_ymd(year, 1, 1);
        let key = KeyPair::generate().unwrap();
        Identity {
            certificate: params.signed_by(&key, &self.0).unwrap().pem(),
            key: key.serialize_pem(),
            serial,
        }
    }

    /// A revocation list that is good until `year`.
    pub fn revoke(&self, identities: &[&Identity], year: i32) -> CertificateRevocationList {
        let long_ago = date_time_ymd(2000, 1, 1);
        let revoked = identities.iter().map(|identity| RevokedCertParams {
            serial_number: identity.serial.into(),
            revocation_time: long_ago,
            reason_code: None,
            invalidity_date: None,
        });
        let params = CertificateRevocationListParams {
            this_update: long_ago,
            next_update: date_time_ymd(year, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: revoked.collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        params.signed_by(&self.0).unwrap()
    }
}
