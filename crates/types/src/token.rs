//! Bearer tokens.

use subtle::ConstantTimeEq;

use crate::{Digest, Id};

/// A secret. It has no `Debug` or `Display`, so it reaches no log by accident.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    pub fn new(secret: String) -> Self {
        Self(secret)
    }

    pub fn random() -> Self {
        Self(format!("{}{}", Id::random(), Id::random()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether an `Authorization` header holds this token. Digests are compared, so not even its length leaks.
    pub fn admits(&self, authorization: &str) -> bool {
        authorization.split_once(' ').is_some_and(|(scheme, offered)| {
            scheme.eq_ignore_ascii_case("bearer") && Digest::of(offered).0.ct_eq(&Digest::of(&self.0).0).into()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_token_is_admitted() {
        let token = Token::new("secret".into());
        assert!(token.admits("Bearer secret") && token.admits("bearer secret"));
        for header in ["", "secret", "Bearer ", "Bearer secre", "Bearer secrets", "Basic secret"] {
            assert!(!token.admits(header), "{header}");
        }
    }
}
