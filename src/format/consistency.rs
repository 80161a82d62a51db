//! What the method `consistency` stores, in version 2. The kernel's structs of the same names explain the fields.
//!
//! A map is stored as a list of its entries, in ascending order.

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Consistency {
    pub texts: Vec<Option<TextColumn>>,
    pub dependencies: Vec<Dependency>,
    pub fences: Vec<GroupFences>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TextColumn {
    pub spelling: Spelling,
    pub blanks: Vec<String>,
    pub rows: u32,
    pub date: Option<DateFormat>,
    pub number: Option<NumberFormat>,
    pub shape: Option<ShapeFormat>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Spelling {
    pub usual: Vec<(String, String)>,
    pub counts: Vec<(String, u32)>,
    pub targets: Vec<(String, Vec<(String, u64)>)>,
    pub is_closed: bool,
    pub has_no_tail: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DateFormat {
    pub rows: u32,
    pub places: [u32; 2],
    pub example: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NumberFormat {
    pub rows: u32,
    pub range: [f64; 2],
    pub unit: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ShapeFormat {
    pub rows: u32,
    pub is_exact: bool,
    pub main: String,
    pub allowed: Vec<String>,
    pub example: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Dependency {
    pub key: u32,
    pub column: u32,
    pub groups: Vec<(String, Decided)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Decided {
    pub value: String,
    pub agreeing: u32,
    pub rows: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct GroupFences {
    pub key: u32,
    pub column: u32,
    pub groups: Vec<(String, Vec<(f64, f64)>)>,
}
