//! `ORDER BY 2`, which DataFusion refuses where that column is a nameless expression over an aggregate.

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, OrderBy, OrderByKind, Query, SelectItem, SetExpr, Statement, Value, VisitMut, VisitorMut,
};
use std::convert::Infallible;
use std::ops::ControlFlow;

/// Names each such column after its own text.
pub fn name_sorted_columns(statement: &mut Statement) {
    let ControlFlow::Continue(()) = statement.visit(&mut Namer);
}

struct Namer;

impl VisitorMut for Namer {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        if let (SetExpr::Select(select), Some(OrderBy { kind: OrderByKind::Expressions(keys), .. })) =
            (&mut *query.body, &query.order_by)
        {
            for index in keys.iter().filter_map(|key| index(&key.expr)) {
                if let Some(column) = select.projection.get_mut(index)
                    && let SelectItem::UnnamedExpr(expr) = &*column
                    && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
                {
                    let alias = Ident::with_quote('"', expr.to_string());
                    *column = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
                }
            }
        }
        ControlFlow::Continue(())
    }
}

fn index(key: &Expr) -> Option<usize> {
    let Expr::Value(value) = key else { return None };
    let Value::Number(position, _) = &value.value else { return None };
    position.parse::<usize>().ok()?.checked_sub(1)
}
