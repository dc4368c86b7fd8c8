//! Tuples, arrays, `Option`, `Result` and `Reverse`: records made of other records.

use std::cmp::Reverse;

use super::{
    Copyable, Field, FieldReader, FieldWriter, Malformed, Record, Ref, Schema, Variant, View,
};
use crate::key::Key;

macro_rules! tuple_record {
    ($($part:ident $index:tt),*) => {
        #[allow(unused_variables, clippy::unused_unit)]
        impl<$($part: Record),*> Record for ($($part,)*) {
            type Ref<'a> = ($($part::Ref<'a>,)*);
            const SCHEMA: Schema =
                Schema::Tuple(&[$(Field { name: stringify!($index), schema: $part::SCHEMA }),*]);

            #[inline(always)]
            fn view(&self) -> Self::Ref<'_> {
                ($(self.$index.view(),)*)
            }
            #[inline(always)]
            fn own(row: Self::Ref<'_>) -> Self {
                ($($part::own(row.$index),)*)
            }
            #[inline(always)]
            fn shorten<'a, 'b: 'a>(row: Self::Ref<'b>) -> Self::Ref<'a> {
                ($($part::shorten(row.$index),)*)
            }
            #[inline(always)]
            fn write(row: Self::Ref<'_>, writer: &mut impl FieldWriter) {
                writer.compound(&Self::SCHEMA, #[inline(always)] |writer| {
                    $(writer.field::<$part>(stringify!($index), row.$index);)*
                });
            }
            #[inline(always)]
            fn read<'a>(reader: &mut impl FieldReader<'a>) -> Result<Self::Ref<'a>, Malformed> {
                Ok(($($part::read(reader)?,)*))
            }
        }

        #[allow(clippy::unused_unit)]
        impl<'a, $($part: View<'a>),*> View<'a> for ($($part,)*) {
            type Record = ($($part::Record,)*);
            #[inline(always)]
            fn into_ref(self) -> Ref<'a, Self::Record> {
                ($(self.$index.into_ref(),)*)
            }
        }

        impl<$($part: Copyable),*> Copyable for ($($part,)*) {}
        impl<$($part: Key),*> Key for ($($part,)*) {}
    };
}

/// Implements `Record` for every tuple, from the empty one up to the given type parameters.
macro_rules! tuple_records {
    ([$($done:tt)*]) => { tuple_record!($($done)*); };
    ([$($part:ident $index:tt),*] $next:ident $next_index:tt $($rest:tt)*) => {
        tuple_record!($($part $index),*);
        tuple_records!([$($part $index,)* $next $next_index] $($rest)*);
    };
}
tuple_records!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);

impl<T: Record, const N: usize> Record for [T; N] {
    type Ref<'a> = [T::Ref<'a>; N];
    const SCHEMA: Schema = Schema::Array(&T::SCHEMA, N);

    #[inline(always)]
    fn view(&self) -> Self::Ref<'_> {
        self.each_ref().map(T::view)
    }
    #[inline(always)]
    fn own(row: Self::Ref<'_>) -> Self {
        row.map(T::own)
    }
    #[inline(always)]
    fn shorten<'a, 'b: 'a>(row: Self::Ref<'b>) -> Self::Ref<'a> {
        row.map(T::shorten)
    }
    #[inline(always)]
    fn write(row: Self::Ref<'_>, writer: &mut impl FieldWriter) {
        writer.compound(&Self::SCHEMA, |writer| {
            row.iter().for_each(|&item| writer.field::<T>("", item))
        });
    }
    #[inline(always)]
    fn read<'a>(reader: &mut impl FieldReader<'a>) -> Result<Self::Ref<'a>, Malformed> {
        let mut items = [None; N];
        for item in &mut items {
            *item = Some(T::read(reader)?);
        }
        Ok(items.map(|item| item.expect("the loop filled every item")))
    }
}

impl<'a, V: View<'a>, const N: usize> View<'a> for [V; N] {
    type Record = [V::Record; N];
    #[inline(always)]
    fn into_ref(self) -> Ref<'a, Self::Record> {
        self.map(V::into_ref)
    }
}

impl<T: Copyable, const N: usize> Copyable for [T; N] {}
impl<T: Key, const N: usize> Key for [T; N] {}

impl<T: Record> Record for Option<T> {
    type Ref<'a> = Option<T::Ref<'a>>;
    const SCHEMA: Schema = Schema::Option(&T::SCHEMA);

    #[inline(always)]
    fn view(&self) -> Self::Ref<'_> {
        self.as_ref().map(T::view)
    }
    #[inline(always)]
    fn own(row: Self::Ref<'_>) -> Self {
        row.map(T::own)
    }
    #[inline(always)]
    fn shorten<'a, 'b: 'a>(row: Self::Ref<'b>) -> Self::Ref<'a> {
        row.map(T::shorten)
    }
    #[inline(always)]
    fn write(row: Self::Ref<'_>, writer: &mut impl FieldWriter) {
        writer.option::<T>(row);
    }
    #[inline(always)]
    fn read<'a>(reader: &mut impl FieldReader<'a>) -> Result<Self::Ref<'a>, Malformed> {
        reader.option::<T>()
    }
}

impl<'a, V: View<'a>> View<'a> for Option<V> {
    type Record = Option<V::Record>;
    #[inline(always)]
    fn into_ref(self) -> Ref<'a, Self::Record> {
        self.map(V::into_ref)
    }
}

impl<T: Copyable> Copyable for Option<T> {}
impl<T: Key> Key for Option<T> {}

impl<T: Record, E: Record> Record for Result<T, E> {
    type Ref<'a> = Result<T::Ref<'a>, E::Ref<'a>>;
    const SCHEMA: Schema = Schema::Enum(&[
        Variant { name: "Ok", schema: <(T,)>::SCHEMA },
        Variant { name: "Err", schema: <(E,)>::SCHEMA },
    ]);

    #[inline(always)]
    fn view(&self) -> Self::Ref<'_> {
        self.as_ref().map(T::view).map_err(E::view)
    }
    #[inline(always)]
    fn own(row: Self::Ref<'_>) -> Self {
        row.map(T::own).map_err(E::own)
    }
    #[inline(always)]
    fn shorten<'a, 'b: 'a>(row: Self::Ref<'b>) -> Self::Ref<'a> {
        row.map(T::shorten).map_err(E::shorten)
    }
    #[inline(always)]
    fn write(row: Self::Ref<'_>, writer: &mut impl FieldWriter) {
        let variants = const { Self::SCHEMA.variants() };
        match row {
            Ok(value) => writer.variant(0, &variants[0], |writer| writer.field::<T>("0", value)),
            Err(error) => writer.variant(1, &variants[1], |writer| writer.field::<E>("0", error)),
        }
    }
    #[inline(always)]
    fn read<'a>(reader: &mut impl FieldReader<'a>) -> Result<Self::Ref<'a>, Malformed> {
        match reader.variant(const { Self::SCHEMA.variants() })? {
            0 => T::read(reader).map(Ok),
            1 => E::read(reader).map(Err),
            _ => Err(Malformed),
        }
    }
}

impl<'a, V: View<'a>, W: View<'a>> View<'a> for Result<V, W> {
    type Record = Result<V::Record, W::Record>;
    #[inline(always)]
    fn into_ref(self) -> Ref<'a, Self::Record> {
        self.map(V::into_ref).map_err(W::into_ref)
    }
}

impl<T: Copyable, E: Copyable> Copyable for Result<T, E> {}
impl<T: Key, E: Key> Key for Result<T, E> {}

impl<T: Record> Record for Reverse<T> {
    type Ref<'a> = Reverse<T::Ref<'a>>;
    const SCHEMA: Schema = T::SCHEMA;

    #[inline(always)]
    fn view(&self) -> Self::Ref<'_> {
        Reverse(self.0.view())
    }
    #[inline(always)]
    fn own(row: Self::Ref<'_>) -> Self {
        Reverse(T::own(row.0))
    }
    #[inline(always)]
    fn shorten<'a, 'b: 'a>(row: Self::Ref<'b>) -> Self::Ref<'a> {
        Reverse(T::shorten(row.0))
    }
    #[inline(always)]
    fn write(row: Self::Ref<'_>, writer: &mut impl FieldWriter) {
        writer.reverse::<T>(row.0);
    }
    #[inline(always)]
    fn read<'a>(reader: &mut impl FieldReader<'a>) -> Result<Self::Ref<'a>, Malformed> {
        T::read(reader).map(Reverse)
    }
}

impl<'a, V: View<'a>> View<'a> for Reverse<V> {
    type Record = Reverse<V::Record>;
    #[inline(always)]
    fn into_ref(self) -> Ref<'a, Self::Record> {
        Reverse(self.0.into_ref())
    }
}

impl<T: Copyable> Copyable for Reverse<T> {}
impl<T: Key> Key for Reverse<T> {}
