//! Merges the S3 options in code with those of the environment. An option in code always wins.

use std::io;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

/// Builds the client settings from the `AWS_` variables of `environment`, and then `options`.
pub(super) fn merge_options(
    options: &[(String, String)],
    environment: impl Iterator<Item = (String, String)>,
) -> io::Result<AmazonS3Builder> {
    let parse_option = |(name, value): &(String, String)| {
        let key = name.to_ascii_lowercase().parse::<Key>().map_err(|_| {
            let problem = format!("{name:?} is not a known `s3_option`");
            io::Error::new(io::ErrorKind::InvalidInput, problem)
        });
        Ok((key?, value.clone()))
    };
    let options = options.iter().map(parse_option).collect::<io::Result<Vec<_>>>()?;
    let inherited = environment
        .filter(|(name, _)| name.starts_with("AWS_"))
        .filter_map(|variable| parse_option(&variable).ok())
        .filter(|(inherited, _)| !options.iter().any(|(key, _)| overrides(key, inherited)));
    let all = inherited.chain(options.iter().cloned());
    Ok(all.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value)))
}

/// Whether setting `key` in code must suppress the environment's `inherited`, which `object_store`
/// would otherwise prefer to it or combine with it.
fn overrides(key: &Key, inherited: &Key) -> bool {
    let is_static_credential =
        matches!(inherited, Key::AccessKeyId | Key::SecretAccessKey | Key::Token);
    let is_web_identity = matches!(inherited, Key::WebIdentityTokenFile | Key::RoleArn);
    match key {
        Key::Endpoint | Key::S3Endpoint => matches!(inherited, Key::Endpoint | Key::S3Endpoint),
        Key::Region | Key::DefaultRegion => matches!(inherited, Key::Region | Key::DefaultRegion),
        Key::AccessKeyId | Key::SecretAccessKey => {
            matches!(inherited, Key::Token | Key::SkipSignature)
        }
        Key::WebIdentityTokenFile | Key::RoleArn => is_static_credential,
        Key::ContainerCredentialsRelativeUri => is_static_credential || is_web_identity,
        Key::ContainerCredentialsFullUri => {
            is_static_credential
                || is_web_identity
                || *inherited == Key::ContainerCredentialsRelativeUri
        }
        _ => key == inherited,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_merged_value(options: &[(&str, &str)], key: Key) -> Option<String> {
        let to_owned = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
        let environment = [
            ("AWS_ENDPOINT_URL_S3", "http://inherited"),
            ("AWS_REGION", "inherited"),
            ("AWS_ACCESS_KEY_ID", "inherited"),
            ("AWS_SESSION_TOKEN", "inherited"),
        ];
        let options: Vec<_> = options.iter().map(to_owned).collect();
        merge_options(&options, environment.iter().map(to_owned)).unwrap().get_config_value(&key)
    }

    #[test]
    fn options_in_code_suppress_related_environment_variables() {
        let inherited = Some("inherited".to_owned());
        assert_eq!(get_merged_value(&[], Key::Token), inherited);
        assert_eq!(get_merged_value(&[("endpoint", "http://own")], Key::S3Endpoint), None);
        assert_eq!(get_merged_value(&[("endpoint", "http://own")], Key::Region), inherited);
        assert_eq!(get_merged_value(&[("default_region", "own")], Key::Region).unwrap(), "own");
        assert_eq!(get_merged_value(&[("access_key_id", "own")], Key::Token), None);
        assert_eq!(get_merged_value(&[("role_arn", "own")], Key::AccessKeyId), None);
    }
}
