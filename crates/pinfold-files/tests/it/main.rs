//! The file tools, through their public API.
#![cfg(test)]

mod bytes;
mod confinement;
mod editing;
mod hostile_disks;
mod leftovers;
mod patching;
mod reading;
mod rig;
mod searching;
mod shortage;
mod writing;
