//! The order of an enum's variants, which follows their discriminants as in `#[derive(Ord)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::punctuated::Punctuated;
use syn::{Data, DeriveInput, Ident, Meta, Token};

const INTEGER_TYPES: [&str; 12] =
    ["u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64", "i128", "isize"];

/// An expression for the tag that `writer` is given for each variant. A sort key gets the rank of the
/// discriminant. Every other form gets `indices`, the declaration order, which files store.
pub(crate) fn generate_tags(input: &DeriveInput, indices: &[u8]) -> TokenStream {
    let declared = quote!(&[#(#indices),*]);
    let variants = match &input.data {
        Data::Enum(data) if data.variants.iter().any(|it| it.discriminant.is_some()) => {
            &data.variants
        }
        _ => return declared,
    };
    let names: Vec<_> = indices.iter().map(|index| format_ident!("__value{index}")).collect();
    let values = variants.iter().enumerate().map(|(index, variant)| {
        match (&variant.discriminant, index.checked_sub(1).map(|previous| &names[previous])) {
            (Some((_, value)), _) => quote!(#value),
            (None, Some(previous)) => quote!(#previous + 1),
            (None, None) => quote!(0),
        }
    });
    let (repr, count) = (find_repr(input), indices.len());
    quote! {{
        #[inline(always)]
        fn __is_sort_key<W: ::sortless::record::FieldWriter>(_: &W) -> bool {
            ::core::matches!(W::FORM, ::sortless::record::Form::Ordered)
        }
        if __is_sort_key(writer) {
            &const {
                #(let #names: #repr = #values;)*
                let __values = [#(#names),*];
                let (mut __ranks, mut __pair) = ([0u8; #count], 0);
                while __pair < #count * #count {
                    if __values[__pair % #count] < __values[__pair / #count] {
                        __ranks[__pair / #count] += 1;
                    }
                    __pair += 1;
                }
                __ranks
            }
        } else {
            #declared
        }
    }}
}

/// The type of the discriminants: the integer in `#[repr(..)]`, or else `isize`.
fn find_repr(input: &DeriveInput) -> Ident {
    let attributes = input.attrs.iter().filter(|attribute| attribute.path().is_ident("repr"));
    attributes
        .filter_map(|it| it.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated).ok())
        .flatten()
        .filter_map(|hint| hint.path().get_ident().cloned())
        .find(|name| INTEGER_TYPES.iter().any(|integer| name == integer))
        .unwrap_or_else(|| format_ident!("isize"))
}
