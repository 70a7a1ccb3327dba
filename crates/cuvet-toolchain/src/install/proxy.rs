//! Chooses a download's proxy from the environment, by curl's rules.
//!
//! ureq's own choice puts `ALL_PROXY` first, and takes a name in `NO_PROXY` without its subdomains.

use std::net::IpAddr;

use ipnet::IpNet;
use ureq::Proxy;
use ureq::http::Uri;

pub(super) struct ChosenProxy {
    pub(super) proxy: Proxy,
    pub(super) variable: String,
}

/// `read` gives a variable's value. The error is a clause for the user.
pub(super) fn choose(url: &Uri, read: impl Fn(&str) -> Option<String>) -> Result<Option<ChosenProxy>, String> {
    let setting = |name: &str| {
        let spellings = [name.to_owned(), name.to_uppercase()].into_iter();
        spellings.filter_map(|name| Some((read(&name)?, name))).find(|(value, _)| !value.trim().is_empty())
    };
    let own = format!("{}_proxy", url.scheme_str().unwrap_or_default());
    let Some((address, variable)) = setting(&own).or_else(|| setting("all_proxy")) else { return Ok(None) };
    let unusable = |_| format!("{variable} is not a proxy's address; write it like http://proxy.example.com:3128");
    let parsed = Proxy::new(address.trim()).map_err(unusable)?;

    let mut builder = Proxy::builder(parsed.protocol()).host(parsed.host()).port(parsed.port());
    builder = parsed.username().into_iter().fold(builder, |builder, name| builder.username(name));
    builder = parsed.password().into_iter().fold(builder, |builder, password| builder.password(password));
    // ureq gets the whole list, since a redirect may lead to another host.
    let (exempt, host) = (setting("no_proxy").unwrap_or_default().0, url.host().unwrap_or_default());
    for entry in exempt.split([',', ' ']).filter(|entry| !entry.is_empty()) {
        let name = entry.trim_start_matches('.');
        let is_in_network = match (entry.parse::<IpNet>(), host.trim_matches(['[', ']']).parse::<IpAddr>()) {
            (Ok(network), Ok(address)) => network.contains(&address),
            (_, address) => address.is_ok_and(|address| entry.parse() == Ok(address)),
        };
        builder = builder.no_proxy(if is_in_network { host } else { name }).no_proxy(&format!(".{name}"));
    }
    Ok(Some(ChosenProxy { proxy: builder.build().map_err(unusable)?, variable }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &Uri, variables: &[(&str, &str)]) -> Result<Option<ChosenProxy>, String> {
        choose(url, |name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
    }

    #[test]
    fn the_schemes_variable_comes_before_all_proxy() {
        let variables =
            [("ALL_PROXY", "socks5://all:1080"), ("https_proxy", ""), ("HTTPS_PROXY", "me:p%40ss@own:3128")];
        let own = chosen(&Uri::from_static("https://example.com/a"), &variables).unwrap().unwrap();
        assert_eq!((&*own.variable, own.proxy.host(), own.proxy.port()), ("HTTPS_PROXY", "own", 3128));
        assert_eq!(own.proxy.password(), Some("p@ss"));
        let plain = Uri::from_static("http://example.com/a");
        assert_eq!(chosen(&plain, &variables).unwrap().unwrap().proxy.host(), "all");
        assert!(chosen(&plain, &variables[1..]).unwrap().is_none());
        assert!(chosen(&plain, &[("http_proxy", "ftp://own")]).err().unwrap().contains("http_proxy"));
    }

    #[test]
    fn no_proxy_covers_subdomains_and_networks() {
        let variables = [("HTTPS_PROXY", "own:3128"), ("NO_PROXY", "example.com, .example.org,10.0.0.0/8,::1")];
        for (host, is_exempt) in [
            ("example.com", true),
            ("mirror.Example.com:8443", true),
            ("example.org", true),
            ("10.1.2.3", true),
            ("[::1]", true),
            ("badexample.com", false),
            ("11.1.2.3", false),
        ] {
            let url = format!("https://{host}/a").parse().unwrap();
            assert_eq!(chosen(&url, &variables).unwrap().unwrap().proxy.is_no_proxy(&url), is_exempt, "{host}");
        }
    }
}
