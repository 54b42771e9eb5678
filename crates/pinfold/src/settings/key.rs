//! What is known about a setting: its names, its type, and which of its values only restrict.

use super::keys;

/// One setting. Files, variables, flags and the JSON Schema are all derived from these.
#[derive(Debug)]
pub struct Key {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) kind: Kind,
    /// The layers' values add up, instead of replacing one another.
    pub(crate) is_list: bool,
    pub(crate) default: Option<&'static str>,
    pub(crate) restricts: Restricts,
    /// A project cannot set it, trusted or not.
    pub(crate) is_users_own: bool,
    pub(crate) variable: Option<&'static str>,
    when_unset: &'static str,
    is_for_agent: bool,
    flag: Option<(&'static str, Option<&'static str>)>,
    negation: Option<(&'static str, &'static str)>,
}

/// How a value is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Switch,
    Count,
    /// A count that may be zero.
    Times,
    Size,
    Port,
    Dollars,
    Price,
    /// One of these words. Where they are ordered, the strictest comes first.
    Choice(&'static [&'static str]),
    /// Any of these words, or any words at all when none are listed.
    Subset(&'static [&'static str]),
    Path,
    Text,
    /// Text that may be empty.
    Argument,
    Variable,
    Header,
    Host,
    Secret,
    RefPattern,
    CommandRule,
    Model,
    Servers,
    Sources,
    Hooks,
}

/// The values that an untrusted project may set. Any other value widens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Restricts {
    Never,
    Always,
    WhenOn,
    WhenOff,
    /// A lower number, a stricter choice or a smaller subset than the one in force.
    WhenLess,
}

/// A command-line flag, and the setting that it sets.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Flag {
    /// The name, without dashes.
    pub long: &'static str,
    /// What help calls its value. A flag without one is a switch.
    pub value_name: Option<&'static str>,
    /// One line of help.
    pub help: &'static str,
    /// The setting.
    pub key: &'static Key,
    pub(crate) negates: bool,
}

impl Flag {
    /// Every flag, in the order of the help text.
    pub fn all() -> impl Iterator<Item = Self> {
        Key::all().flat_map(Key::flags)
    }
}

impl Key {
    /// Every setting.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        keys::ALL.iter().copied()
    }

    /// The setting with this dotted name.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|key| key.name == name)
    }

    /// The dotted name, such as `sandbox.read_roots`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it means, in one line.
    pub fn about(&self) -> &'static str {
        self.about
    }

    /// Whether the layers' values add up, instead of replacing one another.
    pub fn is_list(&self) -> bool {
        self.is_list
    }

    /// What a project's file can set it to without trust, in a word. `"never"` holds with trust too.
    pub fn untrusted(&self) -> Option<&'static str> {
        match self.restricts {
            _ if self.is_users_own => Some("never"),
            Restricts::Never => None,
            Restricts::Always => Some("any"),
            Restricts::WhenOn => Some("true"),
            Restricts::WhenOff => Some("false"),
            Restricts::WhenLess => Some("stricter"),
        }
    }

    /// The variable that sets it, without its `PINFOLD_` prefix.
    pub fn variable(&self) -> Option<&'static str> {
        self.variable
    }

    /// The value when no layer sets one, as a flag would spell it.
    pub fn default_text(&self) -> Option<&'static str> {
        self.default
    }

    /// What holds when there is neither a value nor a default, in a few words.
    pub fn when_unset(&self) -> &'static str {
        self.when_unset
    }

    /// Whether only an agent session reads it.
    pub fn is_for_agent(&self) -> bool {
        self.is_for_agent
    }

    /// Whether its value is a path.
    pub fn is_path(&self) -> bool {
        self.kind == Kind::Path
    }

    /// The words that its value is made of, when there is a fixed set.
    pub fn choices(&self) -> &'static [&'static str] {
        match self.kind {
            Kind::Choice(words) | Kind::Subset(words) => words,
            _ => &[],
        }
    }

    /// The flags that set it.
    pub fn flags(&'static self) -> impl Iterator<Item = Flag> {
        let flag = |long, value_name, help, negates| Flag {
            long,
            value_name,
            help,
            key: self,
            negates,
        };
        let positive = (self.flag).map(|(long, value)| flag(long, value, self.about, false));
        let negative = (self.negation).map(|(long, help)| flag(long, None, help, true));
        positive.into_iter().chain(negative)
    }

    /// The name's table, which is empty at the top level, and its last part.
    pub(crate) fn split(&self) -> (&'static str, &'static str) {
        self.name.rsplit_once('.').unwrap_or(("", self.name))
    }

    pub(crate) const fn one(name: &'static str, kind: Kind, about: &'static str) -> Self {
        Self {
            name,
            about,
            kind,
            is_list: false,
            default: None,
            restricts: Restricts::Never,
            is_users_own: false,
            variable: None,
            when_unset: "none",
            is_for_agent: false,
            flag: None,
            negation: None,
        }
    }

    pub(crate) const fn list(name: &'static str, kind: Kind, about: &'static str) -> Self {
        Self {
            is_list: true,
            ..Self::one(name, kind, about)
        }
    }

    /// A switch that grants something, and is off by default.
    pub(crate) const fn permission(name: &'static str, about: &'static str) -> Self {
        Self::one(name, Kind::Switch, about)
            .default("false")
            .restricts(Restricts::WhenOff)
    }

    /// A number that a project may lower.
    pub(crate) const fn limit(name: &'static str, kind: Kind, about: &'static str) -> Self {
        Self::one(name, kind, about).restricts(Restricts::WhenLess)
    }

    pub(crate) const fn default(mut self, text: &'static str) -> Self {
        self.default = Some(text);
        self
    }

    pub(crate) const fn otherwise(mut self, meaning: &'static str) -> Self {
        self.when_unset = meaning;
        self
    }

    pub(crate) const fn restricts(mut self, restricts: Restricts) -> Self {
        self.restricts = restricts;
        self
    }

    pub(crate) const fn users_own(mut self) -> Self {
        self.is_users_own = true;
        self
    }

    pub(crate) const fn for_agent(mut self) -> Self {
        self.is_for_agent = true;
        self
    }

    pub(crate) const fn var(mut self, name: &'static str) -> Self {
        self.variable = Some(name);
        self
    }

    pub(crate) const fn flag(mut self, long: &'static str, value_name: &'static str) -> Self {
        self.flag = Some((long, Some(value_name)));
        self
    }

    pub(crate) const fn switch(mut self, long: &'static str) -> Self {
        self.flag = Some((long, None));
        self
    }

    /// A flag that turns a switch off or empties a subset.
    pub(crate) const fn negation(mut self, long: &'static str, help: &'static str) -> Self {
        self.negation = Some((long, help));
        self
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}
