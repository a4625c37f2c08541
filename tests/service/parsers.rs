//! Seeded property tests: our parsers take back what we wrote, and panic on nothing.

use lockside::{
    grpc::auth::Policy,
    lock::PageToken,
    model::{Details, Key, LeaseId, LeaseIds, LeaseKey, Name},
    store::{
        topology::{Address, RedisUrl},
        wire::{Note, Outcome, Record},
    },
};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use redis::Value;

fn base64(bytes: &[u8]) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, bytes)
}

/// Mostly small numbers, which pass for codes and lengths and so get past the first check.
fn bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(prop_oneof![8 => Just(0), 4 => 0..4u8, 1 => any::<u8>()], 0..200)
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        (0..16i64).prop_map(Value::Int),
        any::<i64>().prop_map(Value::Int),
        bytes().prop_map(Value::BulkString),
        Just(Value::Nil)
    ];
    leaf.prop_recursive(2, 32, 6, |inner| vec(inner, 0..6).prop_map(Value::Array))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_lease_id_survives_and_no_change_to_it_does(name in "\\PC{1,200}", key: [u8; 16], serial: u64, at: prop::sample::Index, other in "[A-Za-z0-9_-]") {
        let (ids, id) = (LeaseIds::new("default"), LeaseId { name: Name::new(&name).unwrap(), lease: LeaseKey { key: Key(key), serial } });
        let text = ids.encode(&id);
        prop_assert_eq!(ids.decode("id", &text).unwrap(), id);
        let (mut changed, at) = (text.clone(), at.index(text.len()));
        changed.replace_range(at..=at, &other);
        prop_assert_eq!(ids.decode("id", &changed).is_ok(), changed == text);
        prop_assert!(ids.decode("id", &text[..at]).is_err());
    }

    #[test]
    fn no_made_up_lease_id_passes(text: String, bytes in bytes()) {
        for text in [text, format!("ls1_{}", base64(&bytes))] {
            prop_assert!(LeaseIds::new("default").decode("id", &text).is_err());
        }
    }

    #[test]
    fn a_page_token_that_is_accepted_survives(text in "[0-9]{0,21}( [0-9]{0,21}){1,3}(\n.{0,4}){0,3}", junk: String) {
        for token in [base64(text.as_bytes()), junk].iter().filter_map(|token| PageToken::decode(token).ok()) {
            prop_assert_eq!(PageToken::decode(&token.encode()).unwrap(), token);
        }
    }

    #[test]
    fn a_redis_url_has_an_address_or_an_error_without_its_password(text in "(redis|rediss|redis\\+sentinel|redis\\+unix|x)://(:hunter2)?([@:/,?#%\\[\\]é.]|[a-z0-9]{1,5}|redis://){0,9}") {
        match RedisUrl::parse(&[text]) {
            Ok(url) => prop_assert!(!url.addresses.is_empty()),
            Err(error) => prop_assert!(!error.to_string().contains("hunter2")),
        }
    }

    #[test]
    fn a_script_reply_has_no_more_answers_than_redis_sent(answers in vec(value(), 0..3), notes in bytes(), junk in value()) {
        let head = [0, 1, 1, 0, 1, 0, 0].map(Value::Int);
        let (count, reply) = (answers.len(), [&head[..], &[Value::BulkString(Vec::new()), Value::Array(answers)]].concat());
        if let Some(Outcome::Reply(reply)) = Outcome::parse(Value::Array(reply)) {
            prop_assert_eq!(reply.answers.len(), count);
        }
        prop_assert!(!matches!(Outcome::parse(junk), Some(Outcome::Reply(_))));
        prop_assert!(Note::parse_all(&notes).is_none_or(|parsed| parsed.len() * 21 <= notes.len()));
    }

    #[test]
    fn any_record_can_be_shown(head in vec(any::<u8>(), 89), details in bytes()) {
        let packed = [&[1], &head[..], &(details.len() as u16).to_le_bytes(), &details].concat();
        prop_assert!(Record::parse(packed[..packed.len() - 1].to_vec()).is_none());
        let holder = Record::parse(packed).unwrap().holder(0);
        prop_assert!(holder.token <= 1 << 53 && holder.details.labels().len() <= details.len());
    }

    #[test]
    fn owners_and_labels_survive(owner in ".{0,60}", labels in prop::collection::btree_map(".{0,9}", ".{0,9}", 0..9)) {
        let details = Details::new(&owner, &labels).unwrap();
        prop_assert_eq!((details.owner(), details.labels()), (owner, labels));
    }

    #[test]
    fn a_mistake_in_an_auth_file_has_a_line(text in "(\\[\\[client\\]\\]\n|name = \"é\"\n|role = \"lock\"\n|prefixes = \\[\\]\n|.{0,3}){0,7}") {
        prop_assert!(Policy::parse(&text).is_err_and(|mistake| mistake.to_string().starts_with("line ")));
    }
}

#[test]
fn redis_urls_mean_what_they_say() {
    let url = RedisUrl::parse(&["rediss+sentinel://me:p%40ss,word@[::1],b:5/my%20name/3"]).unwrap();
    assert_eq!(url.addresses, [Address::Tcp("::1".into(), 26_379), Address::Tcp("b".into(), 5)]);
    assert_eq!((url.tls, url.sentinel_name.as_deref()), (true, Some("my name")));
    assert_eq!(
        (url.login.username(), url.login.password(), url.login.db()),
        (Some("me"), Some("p@ss,word"), 3)
    );
    for seeds in [&["redis://a,b:7000"][..], &["redis://a,redis://b:7000"], &["redis://a", "redis://b:7000"]]
    {
        assert_eq!(
            RedisUrl::parse(seeds).unwrap().addresses,
            [Address::Tcp("a".into(), 6379), Address::Tcp("b".into(), 7000)]
        );
    }
}
