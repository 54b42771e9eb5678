//! Pinfold's settings.

mod visible;

pub use visible::{visible, visible_block};
