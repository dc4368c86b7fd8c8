//! Results that must not depend on the machine or the settings.

mod handles;
mod keys;
mod sample;
#[allow(dead_code)]
#[path = "../jobs/settings.rs"]
mod settings;
mod sums;
