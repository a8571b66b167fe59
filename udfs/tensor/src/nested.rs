//! Finds the references and tensors in a column, including those inside lists and structs.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::datatypes::DataType;

use crate::{AudioColumn, AudioRef, TENSOR, Tensor};

/// A reference or a tensor.
#[derive(Clone, Debug)]
pub enum Leaf<'a> {
    /// Audio in a file.
    Reference(AudioRef<'a>),
    /// A waveform or features.
    Tensor(Tensor<'a>),
}

/// Reads the leaves of each row of a column.
#[derive(Debug)]
pub struct Leaves<'a>(Node<'a>);

#[derive(Debug)]
enum Node<'a> {
    Nulls,
    References(AudioColumn<'a>),
    Tensors(&'a BinaryViewArray),
    Lists(Lists<'a>, Box<Node<'a>>),
    Structs(&'a dyn Array, Vec<Node<'a>>),
}

/// A column of lists in any layout, or of maps.
#[derive(Clone, Copy, Debug)]
pub struct Lists<'a>(&'a dyn Array);

/// Whether a type is a reference, or a nested type that contains one.
pub fn holds_reference(data_type: &DataType) -> bool {
    holds(data_type, AudioRef::is_type)
}

/// Whether a type is a reference or a tensor, or a nested type that contains one.
pub fn holds_leaves(data_type: &DataType) -> bool {
    holds(data_type, |it| *it == TENSOR || AudioRef::is_type(it))
}

pub(crate) fn holds(data_type: &DataType, is_wanted: fn(&DataType) -> bool) -> bool {
    match data_type {
        _ if is_wanted(data_type) => true,
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => holds(item.data_type(), is_wanted),
        DataType::Struct(fields) => fields.iter().any(|field| holds(field.data_type(), is_wanted)),
        _ => false,
    }
}

impl<'a> Leaves<'a> {
    /// A reader, if the column's type [holds leaves](holds_leaves).
    pub fn new(column: &'a dyn Array) -> Option<Self> {
        Node::new(column).filter(|_| holds_leaves(column.data_type())).map(Self)
    }

    /// Visits a row's leaves in order. A null leaf, or a null list or struct of them, is a `None`.
    pub fn visit(&self, row: usize, visit: &mut dyn FnMut(Option<Leaf<'a>>)) {
        self.0.visit(row, visit);
    }

    /// A row's leaves in order, without the nulls.
    pub fn of_row(&self, row: usize) -> Vec<Leaf<'a>> {
        let mut leaves = Vec::new();
        self.visit(row, &mut |leaf| leaves.extend(leaf));
        leaves
    }

    /// Visits a row's references in order.
    pub fn visit_references(&self, row: usize, mut visit: impl FnMut(AudioRef<'a>)) {
        self.visit(row, &mut |leaf| {
            if let Some(Leaf::Reference(audio)) = leaf {
                visit(audio);
            }
        });
    }

    /// A row's first reference.
    pub fn first_reference(&self, row: usize) -> Option<AudioRef<'a>> {
        let mut first = None;
        self.visit_references(row, |audio| {
            first.get_or_insert(audio);
        });
        first
    }
}

impl<'a> Node<'a> {
    fn new(column: &'a dyn Array) -> Option<Self> {
        if let Some(references) = AudioColumn::new(column) {
            return Some(Self::References(references));
        }
        match column.data_type() {
            DataType::Null => Some(Self::Nulls),
            DataType::BinaryView => Some(Self::Tensors(column.as_binary_view())),
            DataType::Struct(_) => {
                let fields = column.as_struct().columns().iter().filter_map(|it| Self::new(it));
                Some(Self::Structs(column, fields.collect()))
            }
            _ => {
                let lists = Lists::new(column)?;
                Some(Self::Lists(lists, Box::new(Self::new(lists.items())?)))
            }
        }
    }

    fn visit(&self, row: usize, visit: &mut dyn FnMut(Option<Leaf<'a>>)) {
        match self {
            Self::References(references) => visit(references.get(row).map(Leaf::Reference)),
            &Self::Tensors(tensors) if tensors.is_valid(row) => {
                visit(Tensor::parse(tensors.value(row)).ok().map(Leaf::Tensor));
            }
            Self::Lists(lists, items) if lists.0.is_valid(row) => {
                lists.range(row).for_each(|item| items.visit(item, visit));
            }
            Self::Structs(structs, fields) if structs.is_valid(row) => {
                fields.iter().for_each(|field| field.visit(row, visit));
            }
            _ => visit(None),
        }
    }
}

impl<'a> Lists<'a> {
    /// A reader, if the column holds lists or maps.
    pub fn new(column: &'a dyn Array) -> Option<Self> {
        use DataType::{FixedSizeList, LargeList, List, Map};
        let is_list =
            matches!(column.data_type(), List(_) | LargeList(_) | FixedSizeList(..) | Map(..));
        is_list.then_some(Self(column))
    }

    /// The items of all rows.
    pub fn items(&self) -> &'a dyn Array {
        let items: &ArrayRef = match self.0.data_type() {
            DataType::List(_) => self.0.as_list::<i32>().values(),
            DataType::LargeList(_) => self.0.as_list::<i64>().values(),
            DataType::FixedSizeList(..) => self.0.as_fixed_size_list().values(),
            _ => return self.0.as_map().entries(),
        };
        items.as_ref()
    }

    /// The positions of one row's items among [`Self::items`].
    pub fn range(&self, row: usize) -> Range<usize> {
        let offset = |row: usize| match self.0.data_type() {
            DataType::List(_) => self.0.as_list::<i32>().offsets()[row] as usize,
            DataType::LargeList(_) => self.0.as_list::<i64>().offsets()[row] as usize,
            DataType::FixedSizeList(_, length) => row * *length as usize,
            _ => self.0.as_map().offsets()[row] as usize,
        };
        offset(row)..offset(row + 1)
    }
}
