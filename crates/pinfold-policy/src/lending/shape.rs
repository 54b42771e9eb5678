//! Text that passes a client's check of a token's form.

/// What vendors put in front of every token. No other part of a value shows in its placeholder.
#[rustfmt::skip]
const PUBLIC_PREFIXES: &[&str] = &[
    "AIza", "AKIA", "ASIA", "SG.", "dop_v1_", "eyJ", "gho_", "ghp_", "ghs_", "ghu_", "github_pat_",
    "glpat-", "gsk_", "hf_", "lin_api_", "npm_", "pypi-", "re_", "rk_live_", "rk_test_", "sk-",
    "sk-ant-", "sk-ant-api03-", "sk-or-v1-", "sk-proj-", "sk_live_", "sk_test_", "xai-", "xapp-",
    "xoxb-", "xoxp-", "whsec_", "base64:", "https://", "Basic ", "Bearer ",
];

/// A prefix stays only in front of so many random characters.
const MIN_RANDOM: usize = 12;

const HEX: &[u8] = b"0123456789abcdef";
const UPPER: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const MIXED: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// As long as `value`, with its vendor's prefix, and like it if it is hexadecimal, Base64, a UUID or
/// a JWT. It takes a byte of `random` for each of the value's.
pub fn shaped_like(value: &str, random: impl IntoIterator<Item = u8>) -> String {
    let fits = |it: &&str| value.starts_with(it) && value.len() >= it.len() + MIN_RANDOM;
    let prefixes = PUBLIC_PREFIXES.iter().copied().filter(fits);
    let prefix = prefixes.max_by_key(|it| it.len()).unwrap_or_default();
    let rest = &value.as_bytes()[prefix.len()..];
    let is_long = rest.len() >= 16;
    let (alphabet, separator) = if is_long && rest.iter().all(|it| HEX.contains(it) || *it == b'-')
    {
        (HEX, (rest.len() == 36).then_some(b'-'))
    } else if is_long && rest.iter().all(|it| UPPER.contains(it)) {
        (UPPER, None)
    } else {
        (MIXED, matches!(prefix, "eyJ" | "SG.").then_some(b'.'))
    };
    let padding = match rest {
        [.., b'=', b'='] if is_long => "==",
        [.., b'='] if is_long => "=",
        _ => "",
    };
    let choose = |(&real, random): (&u8, u8)| match separator == Some(real) {
        true => char::from(real),
        false => char::from(alphabet[usize::from(random) % alphabet.len()]),
    };
    let rest = rest[..rest.len() - padding.len()].iter().zip(random);
    (prefix
        .chars()
        .chain(rest.map(choose))
        .chain(padding.chars()))
    .collect()
}
