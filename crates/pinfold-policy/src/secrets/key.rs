//! The user's own key, from which each value gets its placeholder.
//!
//! A placeholder has to be the same in every run: a copy that a command made yesterday may be put
//! back today. Without the key, it would let a command test its guesses at a password.

use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};

use sha2::{Digest, Sha256};

use crate::lending::shaped_like;
use crate::{UserDirs, Variables};

/// In the state folder. The number is the version of this file and of what is made from it.
const FILE: &str = "placeholders-1.key";

const LENGTH: usize = 32;

/// A shorter placeholder would turn up in an edit by chance.
const SHORTEST: &str = "zzzzzz";

pub(super) struct Key([u8; LENGTH]);

impl Key {
    /// The first call makes it.
    pub(super) fn of_user(variables: &Variables) -> io::Result<Self> {
        let homeless = || io::Error::other("neither HOME nor XDG_STATE_HOME is set");
        let user = UserDirs::locate(variables).ok_or_else(homeless)?;
        let path = user.state().join(FILE);
        let open = || {
            (DirBuilder::new().recursive(true).mode(0o700)).create(user.state())?;
            let mut options = File::options();
            options.read(true).write(true).create(true).truncate(false);
            let file = options.mode(0o600).open(&path)?;
            file.lock()?;
            let key = Self::read_or_make(&file);
            // Closing it is not enough while another thread's fork has it open.
            file.unlock().and(key)
        };
        open().map_err(|why| io::Error::other(format!("{}: {why}", path.display())))
    }

    fn read_or_make(mut file: &File) -> io::Result<Self> {
        let mut key = [0; LENGTH];
        if file.metadata()?.len() == 0 {
            getrandom::fill(&mut key).map_err(|why| io::Error::other(why.to_string()))?;
            file.write_all_at(&key, 0)?;
        }
        file.read_exact(&mut key).map(|()| Self(key))
    }

    pub(super) fn placeholder(&self, value: &str) -> String {
        let start = Sha256::new_with_prefix(self.0).chain_update(Sha256::digest(value));
        let block = |n: u64| start.clone().chain_update(n.to_be_bytes()).finalize();
        let is_short = value.len() < SHORTEST.len();
        let model = if is_short { SHORTEST } else { value };
        shaped_like(model, (0..).flat_map(block))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users' files hold placeholders from earlier versions, so these are never edited.
    #[test]
    fn a_stored_key_goes_on_giving_the_same_placeholders() {
        let world = pinfold_testkit::World::new();
        let state = world.home.join(".local/state/pinfold");
        pinfold_testkit::write(state.join("placeholders-1.key"), [b'k'; 32]);
        let key = Key::of_user(&Variables::from_iter(world.variables())).unwrap();
        for (value, placeholder) in [
            ("pin", "6nTkoG"),
            ("re_not-a-real-one", "re_dusxJ05XDmEEM7"),
            ("00112233445566778899", "7de6f9a364caed7e00f1"),
            ("base64:bm90IGEgcmVhbCBrZXk=", "base64:jJCuy2LrDFiSBiJAYdV="),
        ] {
            assert_eq!(key.placeholder(value), placeholder);
        }
    }
}
