//! Certificate authorities and the certificates that they issue. Every new key is ECDSA P-256.

mod request;

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use time::OffsetDateTime;
use x509_parser::certificate::X509Certificate;

pub use self::request::SigningRequest;

/// A certificate is valid from this long before it was made, so that a peer whose clock is behind accepts it.
const BACKDATING: Duration = Duration::from_mins(5);
/// The object identifier of the X.520 attribute organizationName.
const ORGANIZATION: [u64; 4] = [2, 5, 4, 10];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the certificate is not valid PEM-encoded X.509")]
    UnreadableCertificate,
    #[error("the request is not valid PEM-encoded PKCS #10")]
    UnreadableRequest,
    #[error("the private key is not valid PEM-encoded PKCS #8")]
    UnreadableKey,
    #[error("the private key does not belong to the certificate")]
    KeyMismatch,
    #[error("the certificate is not that of a certificate authority")]
    NotAnAuthority,
    #[error("a certificate cannot be valid for {0:?}")]
    Lifetime(Duration),
    #[error("a certificate can name at most two organizations")]
    TooManyOrganizations,
    #[error("cannot make a certificate: {0}")]
    Signing(#[from] rcgen::Error),
}

/// A certificate and its private key.
#[derive(Clone, PartialEq, Eq)]
pub struct Credential {
    pub cert_pem: String,
    pub key_pem: String,
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("cert_pem", &self.cert_pem).finish_non_exhaustive()
    }
}

/// The identity that a certificate is issued for. Kubernetes reads the common name as a user, and the organizations as
/// groups.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subject {
    pub common_name: String,
    /// At most two.
    pub organizations: Vec<String>,
    /// DNS names or IP addresses.
    pub hosts: Vec<String>,
}

/// A self-signed certificate authority.
#[derive(Clone, Debug)]
pub struct Authority {
    credential: Credential,
    common_name: String,
}

impl Authority {
    pub fn generate(common_name: &str, lifetime: Duration) -> Result<Self, Error> {
        Self::self_signed(common_name, &KeyPair::generate()?, lifetime)
    }

    /// Reads an authority back from the two halves of its [`Authority::credential`].
    pub fn from_pem(cert_pem: &str, key_pem: &str) -> Result<Self, Error> {
        let key = read_key(key_pem)?;
        let common_name = inspect(cert_pem, |cert| {
            if !cert.is_ca() {
                return Err(Error::NotAnAuthority);
            }
            if cert.public_key().raw != key.subject_public_key_info() {
                return Err(Error::KeyMismatch);
            }
            let name = cert.subject().iter_common_name().find_map(|name| name.as_str().ok());
            Ok(name.unwrap_or_default().to_owned())
        })?;
        Ok(Self { credential: Credential { cert_pem: cert_pem.to_owned(), key_pem: key_pem.to_owned() }, common_name })
    }

    pub fn credential(&self) -> &Credential {
        &self.credential
    }

    /// Makes a new CA certificate with the same key and name. Certificates issued under either the old or the new CA
    /// certificate verify under both.
    pub fn renewed(&self, lifetime: Duration) -> Result<Self, Error> {
        Self::self_signed(&self.common_name, &read_key(&self.credential.key_pem)?, lifetime)
    }

    /// Issues a certificate with a new key, valid for both server and client authentication.
    pub fn issue(&self, subject: &Subject, lifetime: Duration) -> Result<Credential, Error> {
        let mut params = params(&subject.common_name, &subject.hosts, lifetime)?;
        // rcgen keeps only one value for each attribute type. It has two ways to name the organization attribute, so
        // using both allows two organizations.
        let mut slots = [DnType::OrganizationName, DnType::CustomDnType(ORGANIZATION.to_vec())].into_iter();
        for organization in &subject.organizations {
            params.distinguished_name.push(slots.next().ok_or(Error::TooManyOrganizations)?, organization.as_str());
        }
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        // OpenSSL's strict mode, which is Python's default, rejects a certificate without this extension.
        params.use_authority_key_identifier_extension = true;

        let issuer = Issuer::from_ca_cert_pem(&self.credential.cert_pem, read_key(&self.credential.key_pem)?)?;
        let key = KeyPair::generate()?;
        Ok(Credential { cert_pem: params.signed_by(&key, &issuer)?.pem(), key_pem: key.serialize_pem() })
    }

    fn self_signed(common_name: &str, key: &KeyPair, lifetime: Duration) -> Result<Self, Error> {
        let mut params = params(common_name, &[], lifetime)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages =
            vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        // rcgen derives the default serial number from the key. A renewal keeps the key, so it would otherwise repeat
        // the serial number.
        params.serial_number = Some(params.not_after.unix_timestamp_nanos().to_be_bytes().to_vec().into());
        let credential = Credential { cert_pem: params.self_signed(key)?.pem(), key_pem: key.serialize_pem() };
        Ok(Self { credential, common_name: common_name.to_owned() })
    }
}

/// When a certificate should be replaced: two thirds through its life, not counting the backdating.
pub fn renewal_time(cert_pem: &str) -> Result<Timestamp, Error> {
    inspect(cert_pem, |cert| {
        let end = cert.validity().not_after.timestamp();
        let start = (cert.validity().not_before.to_datetime().saturating_add(signed(BACKDATING)?)).unix_timestamp();
        Timestamp::from_second(end - (end - start).max(0) / 3).map_err(|_| Error::UnreadableCertificate)
    })
}

/// The subject, validity and key hash of a certificate.
#[derive(Clone, Debug)]
pub struct Facts {
    pub common_name: String,
    pub organizations: Vec<String>,
    /// The validity period without the backdating, which Kubernetes' signer also applies.
    pub lifetime: Duration,
    pub expires: Timestamp,
    /// `sha256:` and the hash of its public key, as kubeadm prints it.
    pub pin: String,
}

impl Facts {
    pub fn of(cert_pem: &str) -> Result<Self, Error> {
        inspect(cert_pem, |cert| {
            let start = cert.validity().not_before.timestamp();
            let end = cert.validity().not_after.timestamp();
            let hash = ring::digest::digest(&ring::digest::SHA256, cert.public_key().raw);
            Ok(Self {
                common_name: cert
                    .subject()
                    .iter_common_name()
                    .find_map(|it| it.as_str().ok())
                    .unwrap_or_default()
                    .into(),
                organizations: cert
                    .subject()
                    .iter_organization()
                    .filter_map(|it| Some(it.as_str().ok()?.to_owned()))
                    .collect(),
                lifetime: Duration::from_secs((end - start).try_into().unwrap_or(0)).saturating_sub(BACKDATING),
                expires: Timestamp::from_second(end).map_err(|_| Error::UnreadableCertificate)?,
                pin: hash.as_ref().iter().fold("sha256:".to_owned(), |hex, byte| format!("{hex}{byte:02x}")),
            })
        })
    }
}

fn params(common_name: &str, hosts: &[String], lifetime: Duration) -> Result<CertificateParams, Error> {
    let now = OffsetDateTime::now_utc();
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = now - BACKDATING;
    params.not_after = now.checked_add(signed(lifetime)?).ok_or(Error::Lifetime(lifetime))?;
    Ok(params)
}

fn signed(duration: Duration) -> Result<time::Duration, Error> {
    duration.try_into().map_err(|_| Error::Lifetime(duration))
}

fn read_key(key_pem: &str) -> Result<KeyPair, Error> {
    KeyPair::from_pem(key_pem).map_err(|_| Error::UnreadableKey)
}

fn inspect<T>(cert_pem: &str, read: impl FnOnce(&X509Certificate<'_>) -> Result<T, Error>) -> Result<T, Error> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(cert_pem.as_bytes()).map_err(|_| Error::UnreadableCertificate)?;
    read(&pem.parse_x509().map_err(|_| Error::UnreadableCertificate)?)
}

#[cfg(test)]
mod tests;
