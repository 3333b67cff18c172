//! `convoyctl addons`.

use std::time::Duration;

use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgMatches, Command};
use convoy_chart::addons::{ALL, Addon};
use convoy_installer::init::Addons;

use super::{HostFlags, confirm};
use crate::hub::HubFlags;
use crate::output::{self, Steps};

/// karmadactl's flags that have no effect here. They configure separate pods, which Convoy's addons do not have.
const INERT: &str = "karmada-kubeconfig cluster member-kubeconfig member-context apiservice-timeout host-cluster-domain \
    private-image-registry karmada-descheduler-image karmada-descheduler-replicas descheduler-priority-class \
    karmada-scheduler-estimator-image karmada-estimator-replicas estimator-priority-class karmada-metrics-adapter-image \
    karmada-metrics-adapter-replicas metrics-adapter-priority-class karmada-search-image karmada-search-replicas \
    search-priority-class";

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Show which are on
    List(Place),
    /// Turn addons on, for all members
    Enable(Change),
    /// Turn addons off
    Disable {
        #[command(flatten)]
        change: Change,
        /// Ask no question
        #[arg(short, long)]
        force: bool,
    },
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Place {
    #[command(flatten)]
    host: HostFlags,
    #[command(flatten)]
    inert: Inert,
}

#[derive(clap::Args)]
pub struct Change {
    #[arg(required = true, value_parser = PossibleValuesParser::new(ALL.iter().map(|addon| addon.name).chain(["all"])))]
    addons: Vec<String>,
    /// How long to wait for the hub's new pods
    #[arg(long, default_value_t = 120, value_name = "SECONDS")]
    pod_timeout: u64,
    #[command(flatten)]
    place: Place,
}

/// The flags without effect that the user gave.
struct Inert(Vec<&'static str>);

impl clap::Args for Inert {
    fn augment_args(command: Command) -> Command {
        let flag = |name| Arg::new(name).long(name).short((name == "cluster").then_some('C')).hide(true);
        command.args(INERT.split_whitespace().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Inert {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(INERT.split_whitespace().filter(|name| matches.contains_id(name)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl Verb {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let (Self::List(place)
        | Self::Enable(Change { place, .. })
        | Self::Disable { change: Change { place, .. }, .. }) = &self;
        for name in &place.inert.0 {
            output::note(format_args!(
                "warning: --{name} has no effect: addons are part of the hub, and serve all members"
            ));
        }
        let host = place.host.connect(hub).await?;
        let installed = Addons::read(&host, &place.host.namespace).await?;
        let mut flags = installed.flags();
        if let Self::Enable(change) | Self::Disable { change, .. } = &self {
            let enables = matches!(self, Self::Enable(_));
            let is_named = |addon: &&Addon| change.addons.iter().any(|name| name == addon.name || name == "all");
            for addon in ALL.iter().filter(is_named) {
                if !enables && !addon.can_be_disabled() {
                    output::note(format_args!(
                        "warning: disabling {} has no effect: it works only when asked",
                        addon.name
                    ));
                }
                addon.switch(&mut flags, enables);
            }
            if flags != installed.flags() {
                if matches!(self, Self::Disable { force: false, .. }) {
                    confirm(&format!("Disable {}?", change.addons.join(", ")))?;
                }
                let steps = Steps::new();
                let patience = Duration::from_secs(change.pod_timeout);
                installed.set_flags(&host, flags.clone(), patience, |step| steps.begin(step)).await?;
            }
        }
        let row = |addon: &Addon| {
            [addon.name, if addon.is_enabled(&flags) { "enabled" } else { "disabled" }].map(String::from)
        };
        output::print(output::table(["ADDON NAME", "STATUS"], ALL.iter().map(row)))
    }
}
