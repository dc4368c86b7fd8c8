//! A struct or enum, seen as a list of cases. A struct has one.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{
    Attribute, Data, DeriveInput, Error, Fields, Generics, Ident, LitStr, Type, Visibility,
    parse_quote,
};

/// A variant's number is encoded in one byte.
const MAX_VARIANTS: usize = 256;

pub(crate) struct Shape<'i> {
    pub(crate) name: &'i Ident,
    pub(crate) visibility: &'i Visibility,
    pub(crate) generics: &'i Generics,
    pub(crate) input: &'i DeriveInput,
    pub(crate) cases: Vec<Case<'i>>,
}

pub(crate) struct Case<'i> {
    /// `None` for a struct.
    pub(crate) variant: Option<&'i Ident>,
    pub(crate) fields: &'i Fields,
    /// The names that files use for the variant and for each field.
    pub(crate) name: String,
    pub(crate) field_names: Vec<String>,
}

impl<'i> Shape<'i> {
    pub(crate) fn of(input: &'i DeriveInput) -> syn::Result<Self> {
        if let Some(lifetime) = input.generics.lifetimes().next() {
            let advice = "a record owns its data: use `String` or `Vec` here, and closures will see it borrowed";
            return Err(Error::new_spanned(lifetime, advice));
        }
        let cases = match &input.data {
            Data::Struct(data) => vec![Case::new(None, &[], &data.fields)?],
            Data::Enum(data) if (1..=MAX_VARIANTS).contains(&data.variants.len()) => {
                let cases = data
                    .variants
                    .iter()
                    .map(|case| Case::new(Some(&case.ident), &case.attrs, &case.fields));
                cases.collect::<syn::Result<_>>()?
            }
            _ => {
                let advice =
                    format!("a record is a struct, or an enum of 1 to {MAX_VARIANTS} variants");
                return Err(Error::new_spanned(&input.ident, advice));
            }
        };
        Ok(Self {
            name: &input.ident,
            visibility: &input.vis,
            generics: &input.generics,
            input,
            cases,
        })
    }

    pub(crate) fn is_enum(&self) -> bool {
        self.cases[0].variant.is_some()
    }

    pub(crate) fn field_types(&self) -> impl Iterator<Item = &'i Type> {
        self.cases.iter().flat_map(|case| case.fields.iter().map(|field| &field.ty))
    }

    /// The generics, with `bound` on each type parameter.
    pub(crate) fn generics_with(&self, bound: &TokenStream) -> Generics {
        let mut generics = self.generics.clone();
        generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!(#bound)));
        generics
    }

    /// Takes `value`, a `from`, apart and builds a `to` of `convert(type, field)` for each field.
    pub(crate) fn convert(
        &self,
        value: &TokenStream,
        (from, to): (&Ident, &Ident),
        convert: impl Fn(&Type, &Ident) -> TokenStream,
    ) -> TokenStream {
        let arms = self.cases.iter().map(|case| {
            let (pattern, built) = (case.pattern(from), case.build(to, &convert));
            quote!(#pattern => #built)
        });
        quote!(match #value { #(#arms,)* })
    }
}

/// The name that `#[record(rename = "..")]` gives, or else `default`.
fn renamed(attributes: &[Attribute], default: String) -> syn::Result<String> {
    let mut name = default;
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("record")) {
        attribute.parse_nested_meta(|setting| {
            if !setting.path.is_ident("rename") {
                return Err(setting.error("the one setting is `rename = \"..\"`"));
            }
            name = setting.value()?.parse::<LitStr>()?.value();
            Ok(())
        })?;
    }
    Ok(name)
}

impl<'i> Case<'i> {
    fn new(
        variant: Option<&'i Ident>,
        attributes: &[Attribute],
        fields: &'i Fields,
    ) -> syn::Result<Self> {
        let plain = |name: &Ident| name.unraw().to_string();
        let field_names = fields.iter().enumerate().map(|(position, field)| {
            renamed(&field.attrs, field.ident.as_ref().map_or_else(|| position.to_string(), plain))
        });
        let name = renamed(attributes, variant.map(plain).unwrap_or_default())?;
        Ok(Self { variant, fields, name, field_names: field_names.collect::<syn::Result<_>>()? })
    }

    /// Each field's type, and the name that [`Case::pattern`] binds it to.
    pub(crate) fn bindings(&self) -> impl Iterator<Item = (&Type, Ident)> {
        self.fields
            .iter()
            .enumerate()
            .map(|(index, field)| (&field.ty, format_ident!("__field{index}")))
    }

    pub(crate) fn pattern(&self, name: &Ident) -> TokenStream {
        self.build(name, |_, binding| quote!(#binding))
    }

    /// This case of the type `name`, with `value(type, binding)` for each field.
    pub(crate) fn build(
        &self,
        name: &Ident,
        value: impl Fn(&Type, &Ident) -> TokenStream,
    ) -> TokenStream {
        let (variant, members) = (self.variant.iter(), self.fields.members());
        let values = self.bindings().map(|(field, binding)| value(field, &binding));
        quote!(#name #(::#variant)* { #(#members: #values),* })
    }
}
