//! Numbers, times and users' text as people read them.

use std::borrow::Cow;
use std::time::Duration;

/// `2,000,000`.
pub fn count(n: u64) -> String {
    indicatif::HumanCount(n).to_string()
}

/// `1 row`, `2,000 rows`.
pub fn plural(n: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(n), if n == 1 { "" } else { "s" })
}

/// `1.20 GB`.
pub fn bytes(n: u64) -> String {
    indicatif::DecimalBytes(n).to_string()
}

/// `0.93 s`, `71 s`.
pub fn seconds(time: Duration) -> String {
    match time.as_secs_f64() {
        short if short < 10.0 => format!("{short:.2} s"),
        long => format!("{long:.0} s"),
    }
}

/// `2025-03-09 10:00:00`, in the zone of this machine.
pub fn local_time(time: jiff::Timestamp) -> String {
    let local = jiff::ZonedDateTime::new(time, jiff::tz::TimeZone::system());
    local.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// The text with every character that could steer a terminal spelled out. Line breaks stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| {
        (c.is_control() && c != '\n')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(steers) {
        return text.into();
    }
    let spell = |c: char| match steers(c) {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.chars().map(spell).collect::<String>().into()
}
