//! Flags of the brake on mass removal.

use std::time::Duration;

use clap::Args;
use convoy_hub::BrakeSettings;
use convoy_options::positive_duration;

#[derive(Args)]
#[command(next_help_heading = "Brake on mass removal")]
pub struct BrakeFlags {
    /// Stop when more than this share of the members' objects is to be removed. 1 never stops
    #[arg(long = "removal-brake-fraction", default_value = "0.5", value_parser = fraction, value_name = "SHARE")]
    fraction: f64,
    /// And at least this many
    #[arg(long = "removal-brake-minimum", default_value = "500", value_name = "N")]
    minimum: u32,
    /// Within this time
    #[arg(long = "removal-brake-window", default_value = "5m", value_parser = positive_duration, value_name = "TIME")]
    window: Duration,
}

pub fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("write a number from 0 to 1")
}

impl BrakeFlags {
    pub fn settings(&self) -> BrakeSettings {
        BrakeSettings { fraction: self.fraction, minimum: self.minimum, window: self.window }
    }
}
