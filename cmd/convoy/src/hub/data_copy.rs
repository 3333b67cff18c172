//! Flags of the copies that move a workload's claims.

use std::num::NonZeroU16;

use clap::Args;
use convoy_api::Quantity;
use convoy_hub::CopySettings;

#[derive(Args)]
#[command(next_help_heading = "Copies of stored data")]
pub struct DataCopyFlags {
    /// The image of the helper pods, which members pull. It needs rsync 3.2 or later, and a shell
    #[arg(long = "data-copy-image", default_value = concat!("convoy-copy:", env!("CARGO_PKG_VERSION")), value_name = "IMAGE")]
    image: String,
    /// How many workloads may be copied at once
    #[arg(long = "max-data-copies", default_value = "2", value_name = "N")]
    max_copies: NonZeroU16,
    /// The bytes a second of all copies together. 0 is no limit
    #[arg(long = "data-copy-rate", default_value = "100Mi", value_parser = bytes, value_name = "SIZE")]
    rate: u64,
}

fn bytes(text: &str) -> Result<u64, &'static str> {
    let bytes = text.parse().ok().and_then(|size: Quantity| size.units().try_into().ok());
    bytes.ok_or("write a size such as 100Mi, or 0 for no limit")
}

impl DataCopyFlags {
    pub fn settings(self) -> CopySettings {
        CopySettings { image: self.image, max_copies: self.max_copies.get().into(), bytes_per_second: self.rate }
    }
}
