//! The few styles in use. They name slots of the terminal's own palette, and never a background,
//! so light and dark themes both work. Blue and white are left out: one theme or the other hides
//! each. No meaning rests on colour alone.

use anstyle::AnsiColor;
pub(crate) use anstyle::Style;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const STRONG: Style = PLAIN.bold();
pub(crate) const FAINT: Style = PLAIN.dimmed();
pub(crate) const ACCENT: Style = AnsiColor::Cyan.on_default();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();
pub(crate) const NOTABLE: Style = AnsiColor::Magenta.on_default();
pub(crate) const LITERAL: Style = AnsiColor::Yellow.on_default();
