//! One table over all the archives.

use crate::library::Library;
use crate::{clock, external, filters, is_derived};
use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::datasource::{TableType, provider_as_source};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{LogicalPlanBuilder, TableProviderFilterPushDown};
use datafusion::object_store::{ObjectMeta, path::Path as StorePath};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{Expr, ident, lit};
use itertools::Itertools;
use rayon::prelude::*;
use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tracecap_schemas::archive::layout;
use tracecap_schemas::tables::{ClockPiece, Run};
use tracecap_schemas::{Row, Table};

const RUN: &str = "run";
const HOST: &str = "host";

#[derive(Clone)]
pub struct ArchiveTable {
    pub table: &'static Table,
    pub library: Arc<Library>,
}

impl std::fmt::Debug for ArchiveTable {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.table.name)
    }
}

/// An archive, and the parts of it that are not needed.
type Choice = (usize, HashSet<String>);

impl ArchiveTable {
    /// Whether each of its files holds one host's rows, on that host's clock.
    fn is_by_host(&self) -> bool {
        !is_derived(self.table)
            && self.table.name != Run::TABLE.name
            && self.table.columns.iter().any(|column| column.name == HOST)
    }

    fn table_schema(&self, has_clock: bool) -> TableSchema {
        let extra = [(RUN, DataType::Utf8View), (clock::COLUMN, DataType::BinaryView)]
            .map(|(name, kind)| Arc::new(Field::new(name, kind, false)));
        // Views are decoded, compared and grouped twice as fast as plain text.
        let fields = self
            .table
            .schema()
            .fields()
            .iter()
            .map(|field| match field.data_type() {
                DataType::Utf8 => Field::clone(field).with_data_type(DataType::Utf8View),
                _ => Field::clone(field),
            })
            .collect_vec();
        TableSchema::builder(Arc::new(Schema::new(fields)))
            .with_table_partition_cols(extra[..1 + usize::from(has_clock)].to_vec())
            .build()
    }

    fn choose(
        &self,
        state: &dyn Session,
        filters: &[Expr],
        bounds: &[(&str, RangeInclusive<i64>)],
    ) -> Result<Vec<Choice>> {
        let archives = &self.library.archives;
        let runs = |indices: &mut dyn Iterator<Item = usize>| {
            Arc::new(StringViewArray::from_iter_values(indices.map(|index| &archives[index].name)))
                as ArrayRef
        };
        let passes = filters::passes(
            state,
            filters,
            &RecordBatch::try_from_iter([(RUN, runs(&mut (0..archives.len())))])?,
        )?;
        // A deadline, or the end of a clock's last piece, may be any time.
        let is_bounded = ![Run::TABLE.name, ClockPiece::TABLE.name].contains(&self.table.name);
        let is_in_time = |span: RangeInclusive<i64>| {
            !is_bounded
                || bounds.iter().all(|(_, bound)| bound.start() <= span.end() && span.start() <= bound.end())
        };
        let mut chosen = (0..archives.len())
            .filter(|&index| passes[index] && is_in_time(self.library.span(index)))
            .map(|index| (index, HashSet::new()))
            .collect_vec();
        if self.is_by_host() {
            let hosts = chosen
                .iter()
                .enumerate()
                .flat_map(|(place, (index, _))| {
                    archives[*index].hosts().iter().map(move |host| (place, host))
                })
                .collect_vec();
            let names = Arc::new(StringViewArray::from_iter_values(hosts.iter().map(|(_, host)| &*host.host)))
                as ArrayRef;
            let batch = RecordBatch::try_from_iter([
                (RUN, runs(&mut hosts.iter().map(|(place, _)| chosen[*place].0))),
                (HOST, names),
            ])?;
            for ((place, host), _) in
                hosts.iter().zip(filters::passes(state, filters, &batch)?).filter(|(_, passes)| !passes)
            {
                chosen[*place].1.insert(host.part.to_string());
            }
        }
        Ok(chosen)
    }

    /// Also returns how far their clocks move any time.
    fn files(&self, chosen: &[Choice], has_clock: bool) -> anyhow::Result<(Vec<PartitionedFile>, i64)> {
        let (archives, indices) =
            (&self.library.archives, chosen.iter().map(|choice| choice.0).collect_vec());
        let paths: Vec<Vec<PathBuf>> = match is_derived(self.table) {
            true => self.library.derived(self.table, &indices)?,
            false => chosen
                .par_iter()
                .map(|(index, unneeded)| {
                    archives[*index].files_of(self.table, |part| !unneeded.contains(part))
                })
                .collect(),
        };
        let clocks = if has_clock { self.library.clocks(&indices)? } else { vec![Vec::new(); indices.len()] };
        let (mut files, mut shift) = (Vec::new(), 0);
        for ((index, paths), pieces) in indices.into_iter().zip(paths).zip(clocks) {
            shift = shift.max(clock::largest_shift(&pieces, &self.library.span(index)));
            for path in paths {
                let host = has_clock.then(|| {
                    archives[index].hosts().iter().find(|host| *host.part == *layout::part_of(&path))
                });
                let own = host.map(|host| {
                    pieces
                        .iter()
                        .filter(|piece| host.is_some_and(|host| host.host == piece.host))
                        .collect_vec()
                });
                let values = [
                    Some(ScalarValue::Utf8View(Some(archives[index].name.clone()))),
                    own.map(|own| ScalarValue::BinaryView(Some(clock::encode(&own)))),
                ];
                files.push(local_file(&path)?.with_partition_values(values.into_iter().flatten().collect()));
            }
        }
        Ok((files, shift))
    }
}

pub fn local_file(path: &Path) -> anyhow::Result<PartitionedFile> {
    let metadata = path.metadata()?;
    let (location, last_modified) = (StorePath::from_filesystem_path(path)?, metadata.modified()?.into());
    Ok(PartitionedFile::new_from_meta(ObjectMeta {
        location,
        last_modified,
        size: metadata.len(),
        e_tag: None,
        version: None,
    }))
}

#[async_trait]
impl TableProvider for ArchiveTable {
    fn schema(&self) -> SchemaRef {
        self.table_schema(false).table_schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (bounds, schema) = (filters::time_bounds(self.table, filters), self.schema());
        let chosen = self.choose(state, filters, &bounds)?;
        let wanted = projection.cloned().unwrap_or_else(|| (0..schema.fields().len()).collect());
        let is_time = |index: usize| self.table.columns.get(index).is_some_and(|column| column.is_time());
        let has_clock = self.is_by_host()
            && wanted.iter().any(|&index| is_time(index))
            && chosen.iter().any(|(index, _)| self.library.archives[*index].has_many_hosts());
        let own = self.clone();
        let found = tokio::task::spawn_blocking(move || own.files(&chosen, has_clock)).await;
        let (list, shift) = found.map_err(anyhow::Error::from).flatten().map_err(external)?;
        let files = Files { schema: self.table_schema(has_clock), list };
        if !has_clock {
            return files.scan(state, projection, &[], limit).await;
        }
        // The files are on their hosts' clocks, and row groups are skipped by bounds that are wide enough for any of those.
        let mut plan = LogicalPlanBuilder::scan(self.table.name, provider_as_source(Arc::new(files)), None)?;
        for (name, bound) in bounds {
            plan =
                plan.filter(ident(name).between(
                    lit(bound.start().saturating_sub(shift)),
                    lit(bound.end().saturating_add(shift)),
                ))?;
        }
        let corrected = |index: usize| match (ident(schema.field(index).name()), is_time(index)) {
            (column, true) => {
                clock::job_time().call(vec![ident(clock::COLUMN), column]).alias(schema.field(index).name())
            }
            (column, false) => column,
        };
        crate::session::plan_locally(state, plan.project(wanted.into_iter().map(corrected))?.build()?).await
    }
}

/// Some Parquet files as they are.
#[derive(Debug)]
pub struct Files {
    pub schema: TableSchema,
    pub list: Vec<PartitionedFile>,
}

#[async_trait]
impl TableProvider for Files {
    fn schema(&self) -> SchemaRef {
        self.schema.table_schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let groups = FileGroup::new(self.list.clone()).split_files(state.config().target_partitions());
        let scan = FileScanConfigBuilder::new(
            ObjectStoreUrl::local_filesystem(),
            Arc::new(ParquetSource::new(self.schema.clone())),
        )
        .with_file_groups(if groups.is_empty() { vec![FileGroup::default()] } else { groups })
        .with_projection_indices(projection.cloned())?
        .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
