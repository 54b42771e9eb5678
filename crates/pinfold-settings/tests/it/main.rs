//! The promises of the settings.

#![cfg(test)]

mod bad_input;
mod layers;
mod published;
mod rig;
mod samples;
mod saving;
mod trust;
