//! One table over all the archives.

use crate::Derive;
use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::datasource::TableType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::object_store::{ObjectMeta, path::Path as StorePath};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::Expr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use tempfile::TempDir;
use tracecap_schemas::archive::layout;
use tracecap_schemas::{Archive, Table};

struct Files {
    list: Vec<PartitionedFile>,
    _derived: Vec<TempDir>,
}

pub struct ArchiveTable {
    table: &'static Table,
    archives: Arc<[Archive]>,
    derive: Option<Derive>,
    schema: TableSchema,
    files: OnceLock<Result<Files, String>>,
}

impl std::fmt::Debug for ArchiveTable {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.table.name)
    }
}

impl ArchiveTable {
    pub fn new(table: &'static Table, archives: Arc<[Archive]>, derive: Option<Derive>) -> Self {
        let run = Arc::new(Field::new("run", DataType::Utf8View, false));
        let schema = TableSchema::builder(table.schema()).with_table_partition_cols(vec![run]).build();
        Self { table, archives, derive, schema, files: OnceLock::new() }
    }

    fn find_files(&self) -> anyhow::Result<Files> {
        let (mut list, mut derived) = (Vec::new(), Vec::new());
        for archive in &*self.archives {
            let paths = match self.derive {
                None => archive.files(self.table),
                Some(derive) => {
                    derived.push(tempfile::tempdir()?);
                    let folder = derived[derived.len() - 1].path();
                    derive(archive, &[self.table], folder)?;
                    layout::list(&folder.join(self.table.name), "parquet")
                }
            };
            for path in paths {
                list.push(of_run(path, &archive.name)?);
            }
        }
        Ok(Files { list, _derived: derived })
    }
}

fn of_run(path: PathBuf, run: &str) -> anyhow::Result<PartitionedFile> {
    let metadata = path.metadata()?;
    let object = ObjectMeta {
        location: StorePath::from_filesystem_path(path)?,
        last_modified: metadata.modified()?.into(),
        size: metadata.len(),
        e_tag: None,
        version: None,
    };
    Ok(PartitionedFile::new_from_meta(object)
        .with_partition_values(vec![ScalarValue::Utf8View(Some(run.into()))]))
}

#[async_trait]
impl TableProvider for ArchiveTable {
    fn schema(&self) -> SchemaRef {
        self.schema.table_schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let files = self.files.get_or_init(|| self.find_files().map_err(|error| format!("{error:#}")));
        let files = files.as_ref().map_err(|problem| DataFusionError::Execution(problem.clone()))?;
        let source = Arc::new(ParquetSource::new(self.schema.clone()));
        let scan = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), source)
            .with_file_group(FileGroup::new(files.list.clone()))
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
