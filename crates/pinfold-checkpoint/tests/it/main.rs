//! Checkpoints, through their public API.
#![cfg(test)]

mod coverage;
mod ownership;
mod rig;
mod round_trip;
mod shortage;
mod storage;
mod trouble;
