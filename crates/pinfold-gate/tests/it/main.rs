//! The gate's promises. Every connection ends at a listener that the test itself has started.

#![cfg(test)]

mod proxy;
mod rig;
mod rules;
mod servers;

// Only a Linux sandbox has a loopback of its own.
#[cfg(target_os = "linux")]
mod asking;
#[cfg(target_os = "linux")]
mod clients;
#[cfg(target_os = "linux")]
mod guards;
#[cfg(target_os = "linux")]
mod presets;
#[cfg(target_os = "linux")]
mod sockets;
