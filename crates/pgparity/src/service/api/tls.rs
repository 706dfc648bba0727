//! Mutual TLS: the certificates, and who the caller is.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use x509_parser::prelude::{ASN1Time, X509Certificate, parse_x509_crl};

use super::first_version::{Verifier, parse};
use crate::config::{self, Settings, given};
use crate::error::{Error, Result};

/// What a client presented, its own certificate first.
#[derive(Clone)]
pub struct Chain(pub Arc<[CertificateDer<'static>]>);

pub struct Tls {
    config: Arc<rustls::ServerConfig>,
    verifier: Arc<Verifier>,
    revocations: Vec<Revocations>,
}

/// One authority's revocation list.
struct Revocations {
    issuer: String,
    serials: HashSet<Vec<u8>>,
    expires: Option<ASN1Time>,
}

impl Tls {
    pub fn is_configured(settings: &Settings) -> bool {
        files(settings).iter().all(|path| given(path).is_some())
    }

    pub fn load(settings: &Settings) -> Result<Self> {
        if !Self::is_configured(settings) {
            return Err(Error::input("the API needs certificates")
                .help("set server.tls_cert_file, server.tls_key_file and cert_auth.ca_cert_file"));
        }
        let [own_file, key_file, authority_file] = files(settings);
        let provider = crate::service::crypto();
        let (own, authorities) = (certificates(own_file)?, certificates(authority_file)?);
        let key = PrivateKeyDer::from_pem_file(key_file).map_err(|e| unreadable(key_file, e))?;
        let key =
            (provider.key_provider.load_private_key(key)).map_err(|e| unreadable(key_file, e))?;
        let certified = parse(&own[0]).map_err(|e| unreadable(own_file, e))?;
        if key
            .public_key()
            .is_some_and(|public| *public != *certified.public_key().raw)
        {
            return Err(unreadable(
                key_file,
                format!("it is not the key of {}", own_file.display()),
            ));
        }
        let revocations = match given(&settings.server.client_crl_file) {
            Some(path) => revocations(path, &authorities).map_err(|e| unreadable(path, e))?,
            None => Vec::new(),
        };
        let verifier = Verifier::new(authorities, provider.clone())
            .map_err(|e| unreadable(authority_file, e))?;
        let verifier = Arc::new(verifier);
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("the provider has TLS 1.2 and 1.3")
            .with_client_cert_verifier(verifier.clone())
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(
                own, key,
            ))));
        Ok(Self {
            config: config.into(),
            verifier,
            revocations,
        })
    }

    pub fn acceptor(&self) -> tokio_rustls::TlsAcceptor {
        self.config.clone().into()
    }

    /// The name of a caller who may use the API now, or why this one may not.
    pub fn caller(&self, chain: &Chain, server: &config::Server) -> Result<String, String> {
        let invalid = |e: rustls::Error| format!("the client certificate is not valid: {e}");
        let (own, intermediates) = chain
            .0
            .split_first()
            .ok_or("there is no client certificate")?;
        (self
            .verifier
            .verify_client_cert(own, intermediates, UnixTime::now()))
        .map_err(invalid)?;
        let chain: Vec<_> = chain
            .0
            .iter()
            .map(parse)
            .collect::<Result<_, _>>()
            .map_err(invalid)?;
        for list in &self.revocations {
            if list.expires.is_some_and(|time| time < ASN1Time::now()) {
                return Err("the certificate revocation list has expired".into());
            }
            if chain.iter().any(|certificate| list.revokes(certificate)) {
                return Err("the client certificate is revoked".into());
            }
        }
        let names = chain[0]
            .subject()
            .iter_common_name()
            .map(|name| name.as_str());
        let [Ok(name)] = Vec::from_iter(names)[..] else {
            return Err("the client certificate must have one common name".into());
        };
        // PostgreSQL cuts a longer name short, and takes SET ROLE none to mean the login's role.
        if !(1..=63).contains(&name.len()) || name == "none" || name.contains(char::is_control) {
            return Err(format!(
                "the common name {name:?} cannot be a database role"
            ));
        }
        let allowed = &server.allowed_common_names;
        match allowed.is_empty() || allowed.iter().any(|allowed| allowed == name) {
            true => Ok(name.to_owned()),
            false => Err(format!(
                "the common name {name} is not in server.allowed_common_names"
            )),
        }
    }
}

impl Revocations {
    fn revokes(&self, certificate: &X509Certificate) -> bool {
        self.serials.contains(&certificate.serial.to_bytes_be())
            && self.issuer == certificate.issuer().to_string()
    }
}

fn files(settings: &Settings) -> [&Path; 3] {
    let (server, authority) = (&settings.server, &settings.cert_auth.ca_cert_file);
    [&server.tls_cert_file, &server.tls_key_file, authority]
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::io("use", path, cause)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unreadable(path, "it holds no PEM certificate")),
        found => found.map_err(|e| unreadable(path, e)),
    }
}

fn revocations(
    path: &Path,
    authorities: &[CertificateDer],
) -> Result<Vec<Revocations>, Box<dyn std::error::Error>> {
    let bytes = std::fs::read(path)?;
    let mut lists =
        CertificateRevocationListDer::pem_slice_iter(&bytes).collect::<Result<Vec<_>, _>>()?;
    if lists.is_empty() {
        lists.push(bytes.into());
    }
    let read = |der: &CertificateRevocationListDer| {
        let (_, list) = parse_x509_crl(der).map_err(|_| "it is not a revocation list")?;
        let mut authorities = authorities.iter().flat_map(parse);
        let signer = (authorities.find(|ca| list.verify_signature(ca.public_key()).is_ok()))
            .ok_or("it is not signed by an authority in cert_auth.ca_cert_file")?;
        Ok(Revocations {
            issuer: signer.subject().to_string(),
            serials: (list
                .iter_revoked_certificates()
                .map(|c| c.serial().to_bytes_be()))
            .collect(),
            expires: list.next_update(),
        })
    };
    lists.iter().map(read).collect()
}
