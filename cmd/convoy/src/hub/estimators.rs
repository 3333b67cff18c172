//! Flags about accurate estimators.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::bail;
use clap::{ArgAction, Args};
use convoy_estimator::{ClientTls, RemoteOptions};
use convoy_options::positive_duration;

use crate::estimator::identity;

#[derive(Args)]
#[command(next_help_heading = "Estimators")]
pub struct EstimatorFlags {
    /// Estimate room node by node. Giving it also runs the descheduler, and tries in-cluster DNS names [default: true]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", action = ArgAction::Set)]
    enable_scheduler_estimator: Option<bool>,
    /// Ask neither a pull member's agent nor the in-cluster DNS names
    #[arg(long, default_value = "false", num_args = 0..=1, require_equals = true, default_missing_value = "true", action = ArgAction::Set)]
    disable_scheduler_estimator_in_pull_mode: bool,
    /// The Service of a cluster's estimator is named PREFIX-CLUSTER
    #[arg(long, default_value = RemoteOptions::DEFAULT_SERVICE_PREFIX, value_name = "PREFIX")]
    scheduler_estimator_service_prefix: String,
    /// The namespace of those Services
    #[arg(long, default_value = convoy_api::keys::SYSTEM_NAMESPACE, value_parser = clap::builder::NonEmptyStringValueParser::new(), value_name = "NAME")]
    scheduler_estimator_service_namespace: String,
    /// Their port
    #[arg(long, default_value_t = convoy_estimator::DEFAULT_PORT, value_parser = clap::value_parser!(u16).range(1..), value_name = "PORT")]
    scheduler_estimator_port: u16,
    /// How long one call may take
    #[arg(long, default_value = "3s", value_parser = positive_duration, value_name = "TIME")]
    scheduler_estimator_timeout: Duration,
    /// The authorities of the estimators' certificates. Without them, calls are plain text
    #[arg(long, value_name = "FILE")]
    scheduler_estimator_ca_file: Option<PathBuf>,
    /// The certificate to show to estimators
    #[arg(long, value_name = "FILE")]
    scheduler_estimator_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE")]
    scheduler_estimator_key_file: Option<PathBuf>,
    /// Use TLS, and accept any certificate from an estimator
    #[arg(long, default_value = "false", num_args = 0..=1, require_equals = true, default_missing_value = "true", action = ArgAction::Set)]
    insecure_skip_estimator_verify: bool,
}

impl EstimatorFlags {
    /// `None` with `--enable-scheduler-estimator=false`. The certificate files are checked either way.
    pub fn remote(&self) -> anyhow::Result<Option<RemoteOptions>> {
        let options = RemoteOptions {
            service_prefix: self.scheduler_estimator_service_prefix.clone(),
            service_namespace: self.scheduler_estimator_service_namespace.clone(),
            port: self.scheduler_estimator_port,
            timeout: self.scheduler_estimator_timeout,
            tls: self.tls()?,
            tries_dns_names: self.is_asked_for(),
        };
        Ok(self.enable_scheduler_estimator.unwrap_or(true).then_some(options))
    }

    /// What moves running replicas, or dials an address that nobody has declared, happens only on request.
    pub fn is_asked_for(&self) -> bool {
        self.enable_scheduler_estimator == Some(true)
    }

    pub fn asks_pull_members(&self) -> bool {
        !self.disable_scheduler_estimator_in_pull_mode
    }

    fn tls(&self) -> anyhow::Result<Option<ClientTls>> {
        let cert = self.scheduler_estimator_cert_file.clone();
        let key = self.scheduler_estimator_key_file.clone();
        let identity = identity("--scheduler-estimator", cert, key)?;
        match &self.scheduler_estimator_ca_file {
            _ if self.insecure_skip_estimator_verify => Ok(Some(ClientTls::insecure(identity.as_ref())?)),
            Some(ca_file) => Ok(Some(ClientTls::verifying(ca_file, identity.as_ref())?)),
            // Karmada would ignore the client certificate here and connect in plain text. Refuse to start instead.
            None if identity.is_some() => bail!(
                "--scheduler-estimator-cert-file needs TLS; \
                 add --scheduler-estimator-ca-file or --insecure-skip-estimator-verify"
            ),
            None => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        flags: EstimatorFlags,
    }

    fn parse(line: &str) -> EstimatorFlags {
        Line::parse_from(["hub"].into_iter().chain(line.split_whitespace())).flags
    }

    #[test]
    fn estimators_are_on_unless_disabled() {
        assert!(parse("--enable-scheduler-estimator=false").remote().unwrap().is_none());
        assert!(!parse("").remote().unwrap().unwrap().tries_dns_names && !parse("").is_asked_for());
        let options = parse("--enable-scheduler-estimator --insecure-skip-estimator-verify").remote().unwrap().unwrap();
        assert!(options.port == 10352 && options.tls.is_some());
        assert!(parse("").asks_pull_members());
        assert!(!parse("--disable-scheduler-estimator-in-pull-mode").asks_pull_members());
    }

    #[test]
    fn certificate_flags_that_cannot_work_are_explained() {
        for (line, expected) in [
            ("--scheduler-estimator-key-file=k", "give both --scheduler-estimator-cert-file and"),
            ("--scheduler-estimator-cert-file=c --scheduler-estimator-key-file=k", "add --scheduler-estimator-ca-file"),
            ("--scheduler-estimator-ca-file=absent.crt", "cannot read absent.crt"),
            ("--scheduler-estimator-ca-file=Cargo.toml", "Cargo.toml does not hold a PEM-encoded certificate"),
        ] {
            let error = parse(line).remote().unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
