//! The models agree with the catalog that users' files are checked against.

use operant_analysis::MODELS;
use operant_protocol::catalog::{self, ModelOption, ModelOptionType, options};
use operant_stats::{averaging, rl};
use strum::VariantNames;

fn get_words(option: &ModelOption) -> &'static [&'static str] {
    match option.value_type {
        ModelOptionType::Keyword(words) | ModelOptionType::KeywordList(words) => words,
        _ => panic!("option `{}` has no word list", option.name),
    }
}

/// Studies store a model as an index into both lists.
#[test]
fn models_have_the_catalog_descriptors_in_catalog_order() {
    assert_eq!(MODELS.len(), catalog::MODELS.len());
    for (model, expected) in MODELS.iter().zip(catalog::MODELS) {
        assert_eq!(format!("{:?}", model.descriptor()), format!("{expected:?}"));
    }
}

#[test]
fn option_words_equal_the_variant_names() {
    assert_eq!(get_words(&options::RL_MODEL), rl::QLearningModel::VARIANTS);
    assert_eq!(
        get_words(&options::AVERAGING_MODEL),
        averaging::AveragingModel::VARIANTS
    );
    assert_eq!(
        get_words(&options::AVERAGING_PREFERENCE_RULE),
        averaging::ChoiceRule::VARIANTS
    );
}
