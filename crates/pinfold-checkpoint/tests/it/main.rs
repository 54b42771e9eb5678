//! Checkpoints, through their public API.
#![cfg(test)]

mod coverage;
mod ownership;
mod rig;
mod round_trip;
mod samples;
mod shortage;
mod storage;
mod trouble;
