//! Requests for a certificate that another authority is to sign.

use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::extensions::ParsedExtension;
use x509_parser::prelude::FromDer;
use x509_parser::x509::AttributeTypeAndValue;

use crate::Error;

/// What a request asks for.
#[derive(Debug, PartialEq, Eq)]
pub struct SigningRequest {
    pub common_names: Vec<String>,
    pub organizations: Vec<String>,
    pub has_alternative_names: bool,
}

impl SigningRequest {
    /// A request and its new private key, both as PEM.
    pub fn generate(
        common_name: &str,
        organization: &str,
        second_organization: Option<&str>,
    ) -> Result<(String, String), Error> {
        let mut params = CertificateParams::default();
        let key = KeyPair::generate()?;
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.distinguished_name.push(DnType::OrganizationName, organization);
        if let Some(second) = second_organization {
            // rcgen keeps one value for each type of name, so the second organization is added by its OID.
            params.distinguished_name.push(DnType::CustomDnType(vec![2, 5, 4, 10]), second);
        }
        Ok((params.serialize_request(&key)?.pem()?, key.serialize_pem()))
    }

    /// The signature is not checked: the API server has done so.
    pub fn read(pem: &[u8]) -> Result<Self, Error> {
        // Accept only one PEM block. The signer's parser skips blocks that it cannot read, so with a second block it
        // could sign a different request from the one that is checked here.
        if pem.windows(10).filter(|start| start == b"-----BEGIN").count() != 1 {
            return Err(Error::UnreadableRequest);
        }
        let (_, pem) = x509_parser::pem::parse_x509_pem(pem).map_err(|_| Error::UnreadableRequest)?;
        let (_, request) = X509CertificationRequest::from_der(&pem.contents).map_err(|_| Error::UnreadableRequest)?;
        let subject = &request.certification_request_info.subject;
        let text =
            |value: &AttributeTypeAndValue<'_>| value.as_str().map(str::to_owned).map_err(|_| Error::UnreadableRequest);
        let mut extensions = request.requested_extensions().into_iter().flatten();
        Ok(Self {
            common_names: subject.iter_common_name().map(text).collect::<Result<_, _>>()?,
            organizations: subject.iter_organization().map(text).collect::<Result<_, _>>()?,
            has_alternative_names: extensions.any(|it| matches!(it, ParsedExtension::SubjectAlternativeName(_))),
        })
    }
}
