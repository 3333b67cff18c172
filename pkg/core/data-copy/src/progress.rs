//! Words for how far a copy has come.

use std::time::Duration;

use bytesize::ByteSize;

/// Such as `1.5 GiB`.
pub fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

/// `total` is an upper bound, because only the changed parts of a file are sent.
pub fn describe_progress(sent: u64, total: u64, elapsed: Duration) -> String {
    let rate = u64::try_from(u128::from(sent) * 1000 / elapsed.as_millis().max(1)).unwrap_or(u64::MAX);
    let so_far = format!("{} of {}", size(sent.min(total)), size(total));
    match total.saturating_sub(sent).checked_div(rate) {
        Some(seconds) => {
            format!("{so_far} at {}/s, {} left", size(rate), humantime::format_duration(Duration::from_secs(seconds)))
        }
        None => so_far,
    }
}
