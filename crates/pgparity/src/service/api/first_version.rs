//! Verifying client certificates, version 1 included.
//!
//! `openssl x509 -req` before 3.2, as PostgreSQL's manual uses it, makes version 1 certificates.
//! ACE accepts them and webpki does not. They have no extensions, so all there is to check is the
//! time and an authority's signature. Any other certificate is webpki's to judge.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use x509_parser::prelude::{X509Certificate, X509Version, parse_x509_certificate};

#[derive(Debug)]
pub struct Verifier {
    webpki: Arc<dyn ClientCertVerifier>,
    authorities: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

pub fn parse<'a>(der: &'a CertificateDer) -> Result<X509Certificate<'a>, Error> {
    let parsed = parse_x509_certificate(der).map_err(|_| CertificateError::BadEncoding)?;
    Ok(parsed.1)
}

fn first_version<'a>(der: &'a CertificateDer) -> Option<X509Certificate<'a>> {
    let is_first =
        |c: &X509Certificate| c.version() == X509Version::V1 && c.extensions().is_empty();
    parse(der).ok().filter(is_first)
}

impl Verifier {
    pub fn new(
        authorities: Vec<CertificateDer<'static>>,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, Error> {
        let mut roots = rustls::RootCertStore::empty();
        for authority in &authorities {
            roots.add(authority.clone())?;
        }
        let algorithms = provider.signature_verification_algorithms;
        let webpki = (WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build())
            .map_err(|e| Error::General(e.to_string()))?;
        Ok(Self {
            webpki,
            authorities,
            algorithms,
        })
    }
}

impl ClientCertVerifier for Verifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.webpki.root_hint_subjects()
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.webpki.supported_verify_schemes()
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let Some(own) = first_version(own) else {
            return self.webpki.verify_client_cert(own, intermediates, now);
        };
        let weak = own.signature_algorithm.algorithm
            == x509_parser::oid_registry::OID_PKCS1_SHA1WITHRSA
            || own.signature_algorithm.algorithm == x509_parser::oid_registry::OID_SHA1_WITH_RSA;
        let signed = |ca: X509Certificate| {
            ca.subject() == own.issuer() && own.verify_signature(Some(ca.public_key())).is_ok()
        };
        if weak || !self.authorities.iter().flat_map(parse).any(signed) {
            Err(CertificateError::UnknownIssuer.into())
        } else if !own.validity().is_valid() {
            Err(CertificateError::Expired.into())
        } else {
            Ok(ClientCertVerified::assertion())
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match first_version(own) {
            // TLS 1.3's rules are the stricter, and take a key without its certificate.
            Some(_) => self.verify_tls13_signature(message, own, signed),
            None => self.webpki.verify_tls12_signature(message, own, signed),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match first_version(own) {
            Some(own) => rustls::crypto::verify_tls13_signature_with_raw_key(
                message,
                &own.public_key().raw.into(),
                signed,
                &self.algorithms,
            ),
            None => self.webpki.verify_tls13_signature(message, own, signed),
        }
    }
}
