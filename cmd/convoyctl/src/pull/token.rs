//! `convoyctl token`.

use std::fmt::Write;
use std::time::Duration;

use convoy_api::keys;
use convoy_join::{NewToken, TokenRecord, Tokens};
use convoy_options::duration;
use jiff::Timestamp;

use crate::hub::HubFlags;
use crate::output;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Create a token, and print it
    Create(CreateFlags),
    /// List the tokens
    List,
    /// Delete tokens
    Delete {
        /// Ids, or whole tokens
        #[arg(required = true, value_name = "TOKEN")]
        tokens: Vec<String>,
    },
}

#[derive(clap::Args)]
pub struct CreateFlags {
    /// How long it is valid; 0 is for ever
    #[arg(long, default_value = "24h", value_parser = duration, value_name = "TIME")]
    ttl: Duration,
    /// What it may be used for
    #[arg(long, default_value = "signing,authentication", value_delimiter = ',', value_parser = ["signing", "authentication"])]
    usages: Vec<String>,
    /// The groups that it logs in with
    #[arg(long, default_value = keys::BOOTSTRAP_GROUP, value_delimiter = ',', value_name = "NAMES")]
    groups: Vec<String>,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Let it register a new agent for this pull cluster, which keeps its workloads
    #[arg(long, value_name = "CLUSTER")]
    replace: Option<String>,
    /// Print the whole `register` command, not only the token
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(action = clap::ArgAction::Set, default_value = "false", default_missing_value = "true")]
    print_register_command: bool,
}

impl Verb {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let config = hub.config().await?;
        let url = config.cluster_url.clone();
        let tokens = Tokens::new(config)?;
        match self {
            Self::Create(CreateFlags {
                ttl: lifetime,
                usages,
                groups,
                description,
                replace: replaces,
                print_register_command,
            }) => {
                let new = NewToken { lifetime, usages, groups, description: description.unwrap_or_default(), replaces };
                let (token, pins) = tokens.create(&new).await?;
                if !print_register_command {
                    return output::print(token.expose());
                }
                let host = url.host().unwrap_or_default();
                let port = url.port_u16().unwrap_or(443);
                let mut command = format!("convoyctl register {host}:{port} --token {}", token.expose());
                write!(command, " --discovery-token-ca-cert-hash {}", pins.join(","))?;
                if let Some(name) = &new.replaces {
                    write!(command, " --cluster-name {name}")?;
                }
                output::print(command)
            }
            Self::List => {
                let header = ["TOKEN", "TTL", "EXPIRES", "USAGES", "DESCRIPTION", "EXTRA GROUPS"];
                output::print(output::table(header, tokens.list().await?.into_iter().map(row)))
            }
            Self::Delete { tokens: named } => {
                for token in named {
                    output::print(format_args!("bootstrap token \"{}\" deleted", tokens.delete(&token).await?))?;
                }
                Ok(())
            }
        }
    }
}

fn row(record: TokenRecord) -> [String; 6] {
    let left = match record.expires.map(|time| time.duration_since(Timestamp::now()).as_secs()) {
        None => "<forever>".to_owned(),
        Some(..0) => "<invalid>".to_owned(),
        Some(seconds @ ..60) => format!("{seconds}s"),
        Some(seconds @ ..3600) => format!("{}m", seconds / 60),
        Some(seconds @ ..86_400) => format!("{}h", seconds / 3600),
        Some(seconds) => format!("{}d", seconds / 86_400),
    };
    let [usages, description, groups] = [record.usages.join(","), record.description, record.groups]
        .map(|text| if text.is_empty() { "<none>".to_owned() } else { text.replace(char::is_control, " ") });
    [
        record.token.expose(),
        left,
        record.expires.map_or("<never>".to_owned(), |time| time.to_string()),
        usages,
        description,
        groups,
    ]
}
