# Reads pymethis's reference tables, and prepares them as arguments for abc and abcrf.

FORMAT_VERSION <- 2

read_reference_table <- function(path) {
  path <- normalizePath(path, mustWork = TRUE)
  is_stamped <- check_stamp(path)
  file <- tryCatch(arrow::read_ipc_file(path, as_data_frame = FALSE), error = function(error) {
    stop_damaged(path, conditionMessage(error))
  })
  if (is.null(file$metadata$pymethis)) stop(path, " is not a pymethis reference table.", call. = FALSE)
  provenance <- jsonlite::parse_json(file$metadata$pymethis)
  if (provenance$format_version > FORMAT_VERSION) {
    stop(path, " has format version ", provenance$format_version, ". Upgrade this package.", call. = FALSE)
  }
  priors <- lapply(provenance$parameters, function(parameters) {
    field <- function(name, type) unname(vapply(parameters, `[[`, type, name))
    data.frame(
      low = field("low", 0), high = field("high", 0), integer = field("integer", TRUE),
      meaning = field("meaning", ""), row.names = names(parameters)
    )
  })
  rows <- as.data.frame(file)
  if (!is_stamped) check_unstamped(rows, path)
  structure(class = "pymethis_table", list(
    rows = rows,
    observed = vapply(provenance$observed, function(value) if (is.null(value)) NA_real_ else value, 0),
    statistics = unlist(provenance$default_statistics),
    priors = priors,
    provenance = provenance
  ))
}

print.pymethis_table <- function(x, ...) {
  cat("pymethis reference table for ", x$provenance$data$file, ": ", nrow(x$rows), " simulations\n", sep = "")
  counts <- table(factor(x$rows$scenario, names(x$priors)))
  parameters <- vapply(x$priors[names(counts)], function(prior) toString(rownames(prior)), "")
  cat(paste0("  ", names(counts), ": ", counts, " rows of ", parameters, "\n"), sep = "")
  if (!is.null(x$provenance$truncation)) {
    cat("They are the priors' draws that lie near the data. Give them no weights, and use them for no other data.\n")
  }
  invisible(x)
}

check_names <- function(wanted, known, kind) {
  unknown <- setdiff(wanted, known)
  if (length(unknown) > 0) {
    stop("The table has no ", kind, " ", toString(unknown), ". Choose from: ", toString(known), ".", call. = FALSE)
  }
}

# By the name of each set of statistics, its members.
statistic_sets <- function(table) {
  declared <- lapply(table$provenance$statistics, function(statistic) unlist(statistic$sets))
  if (length(declared) > 0) return(split(rep(names(declared), lengths(declared)), unlist(declared)))
  # A table of format 1 declares no sets, so they are inferred from the statistics' names.
  beyond_methis <- grepl("^(tracts|X|local|between|ALD)\\.", table$statistics)
  few <- table$statistics[!beyond_methis | grepl("^(tracts|X)\\.profile", table$statistics)]
  list(default = table$statistics, paper = few, distances = few)
}

select_statistics <- function(table, statistics = "default") {
  known <- names(table$observed)
  sets <- c(list(all = known), statistic_sets(table))
  expand <- function(name) {
    if (name %in% known) return(name)
    if (name %in% names(sets)) return(sets[[name]])
    found <- known[grepl(utils::glob2rx(name), known)]
    if (length(found) == 0) check_names(name, c(names(sets), known), "statistic")
    found
  }
  unique(unlist(lapply(statistics, expand)))
}

keep_rows <- function(rows, wanted) if (all(wanted)) rows else rows[wanted, ]

# The rows of these scenarios that have every statistic, and the statistics that vary and were observed.
usable <- function(table, scenarios, statistics) {
  check_names(scenarios, names(table$priors), "scenario")
  statistics <- select_statistics(table, statistics)
  rows <- keep_rows(table$rows, table$rows$scenario %in% scenarios)
  varies <- vapply(rows[statistics], function(values) {
    values <- values[is.finite(values)]
    any(values != values[1])
  }, TRUE)
  kept <- varies & is.finite(table$observed[statistics])
  if (!all(kept)) warning("Left out, as constant or not observed: ", toString(statistics[!kept]), call. = FALSE)
  complete <- rep(TRUE, nrow(rows))
  for (name in statistics[kept]) complete <- complete & is.finite(rows[[name]])
  if (!all(complete)) warning(sum(!complete), " simulations with undefined statistics are left out.", call. = FALSE)
  list(rows = keep_rows(rows, complete), statistics = statistics[kept])
}

abcrf_data <- function(table, scenarios = names(table$priors), statistics = table$statistics) {
  kept <- usable(table, scenarios, statistics)
  scenario <- droplevels(kept$rows$scenario)
  simulated <- as.matrix(kept$rows[kept$statistics], rownames.force = FALSE)
  scales <- lda_scales(simulated, as.integer(scenario))
  constant <- constant_within(simulated, as.integer(scenario))
  if (any(constant)) {
    warning("Give abcrf lda = FALSE, since these are constant within scenarios: ", toString(kept$statistics[constant]),
            call. = FALSE)
  }
  list(
    training = data.frame(scenario, sweep(simulated, 2, scales, "/")),
    observed = as.data.frame(as.list(table$observed[kept$statistics] / scales))
  )
}

# An integer's bounds are widened by 0.5, so that its lowest and highest values have a finite logit.
logit_bounds <- function(priors) cbind(priors$low, priors$high) + outer(priors$integer, c(-0.5, 0.5))

abc_arguments <- function(table, scenario, statistics = table$statistics) {
  stopifnot(length(scenario) == 1)
  kept <- usable(table, scenario, statistics)
  priors <- table$priors[[scenario]]
  parameters <- as.matrix(kept$rows[rownames(priors)], rownames.force = FALSE)
  lumped <- apply(parameters, 2, stats::mad) == 0
  if (any(lumped)) {
    warning("Left out, as abc returns zeros for a MAD of 0: ", toString(colnames(parameters)[lumped]), call. = FALSE)
  }
  list(
    target = table$observed[kept$statistics],
    param = parameters[, !lumped, drop = FALSE],
    sumstat = as.matrix(kept$rows[kept$statistics], rownames.force = FALSE),
    transf = rep("logit", sum(!lumped)),
    logit.bounds = logit_bounds(priors)[!lumped, , drop = FALSE]
  )
}
