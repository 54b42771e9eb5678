//! Tests of the real binary.

#![cfg(test)]

mod acp;
#[cfg(target_os = "linux")]
mod bridge;
mod call;
#[cfg(target_os = "linux")]
mod control;
#[cfg(target_os = "linux")]
mod credentials;
mod developer;
mod doctor;
#[cfg(target_os = "linux")]
mod draft;
mod exec;
mod frozen;
mod git_settings;
mod helper;
mod home;
mod inspect;
mod killed;
#[cfg(target_os = "linux")]
mod manual;
mod mcp;
mod refusals;
#[cfg(target_os = "linux")]
mod review;
mod rig;
mod run;
mod settings;
mod signing;
mod terminal;
mod tool_settings;
mod undo;
mod usage;
mod whole_repository;
#[cfg(target_os = "linux")]
mod wrap;
