FORMAT_VERSION <- 1

# Opens a table that pymethis wrote: its rows, the observed statistics, the priors' bounds and its provenance.
read_reference_table <- function(path) {
  file <- arrow::read_ipc_file(path, as_data_frame = FALSE)
  if (is.null(file$metadata$pymethis)) stop(path, " is not a pymethis reference table.", call. = FALSE)
  provenance <- jsonlite::parse_json(file$metadata$pymethis)
  if (provenance$format_version > FORMAT_VERSION) {
    stop(path, " has format version ", provenance$format_version, ". Upgrade this package.", call. = FALSE)
  }
  list(
    rows = as.data.frame(file),
    observed = vapply(provenance$observed, function(value) if (is.null(value)) NA_real_ else value, 0),
    statistics = unlist(provenance$default_statistics),
    parameters = provenance$parameters,
    provenance = provenance
  )
}
