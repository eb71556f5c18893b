//! What a scan's filters say about the archives and hosts that it needs.

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Operator};
use datafusion::prelude::Expr;
use std::ops::RangeInclusive;
use tracecap_schemas::Table;

/// For each row of `names`, whether it passes the filters that are only about its columns.
pub fn passes(state: &dyn Session, filters: &[Expr], names: &RecordBatch) -> Result<Vec<bool>> {
    let (mut passes, schema) = (vec![true; names.num_rows()], DFSchema::try_from(names.schema())?);
    let is_about_names = |filter: &&Expr| {
        !filter.is_volatile()
            && filter.column_refs().iter().all(|column| names.column_by_name(&column.name).is_some())
    };
    for filter in filters.iter().filter(is_about_names) {
        let answers =
            state.create_physical_expr(filter.clone(), &schema)?.evaluate(names)?.into_array(passes.len())?;
        passes
            .iter_mut()
            .zip(answers.as_boolean())
            .for_each(|(passes, answer)| *passes &= answer == Some(true));
    }
    Ok(passes)
}

/// The comparisons of a column of moments with a constant, each as the values that it may let through.
pub fn time_bounds(table: &Table, filters: &[Expr]) -> Vec<(&'static str, RangeInclusive<i64>)> {
    let bound = |filter: &Expr| {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else { return None };
        let (column, op, ns) = match (&**left, &**right) {
            (Expr::Column(column), Expr::Literal(ScalarValue::Int64(Some(ns)), _)) => (column, *op, *ns),
            (Expr::Literal(ScalarValue::Int64(Some(ns)), _), Expr::Column(column)) => {
                (column, op.swap()?, *ns)
            }
            _ => return None,
        };
        let name = table.columns.iter().find(|own| own.name == column.name && own.is_time())?.name;
        match op {
            Operator::Gt | Operator::GtEq => Some((name, ns..=i64::MAX)),
            Operator::Lt | Operator::LtEq => Some((name, i64::MIN..=ns)),
            Operator::Eq => Some((name, ns..=ns)),
            _ => None,
        }
    };
    filters.iter().filter_map(bound).collect()
}
