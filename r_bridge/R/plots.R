# Figures of a folder of results, in base graphics.

# Stops unless the results have this part.
part_of <- function(results, part, what) {
  if (!inherits(results, "pymethis_results")) stop("Give what read_results() returned.", call. = FALSE)
  if (!is.null(results[[part]])) return(results[[part]])
  is_finding <- is.null(results$verdict) || results$verdict == "fits"
  reason <- if (!is_finding) paste0(', since their verdict is "', results$verdict, '". See their warnings')
  stop("These results have no ", what, reason, ".", call. = FALSE)
}

# Okabe and Ito's colours, which people with colour blindness can tell apart, while they last.
source_colours <- function(count) {
  if (count <= 8) unname(grDevices::palette.colors(9)[c(6, 2, 4, 8, 3, 7, 5, 9)][seq_len(count)])
  else grDevices::hcl.colors(count, "Dark 3")
}

legend_above <- function(names, colours) {
  graphics::legend("bottom", names, fill = colours, border = NA, bty = "n", horiz = TRUE, inset = 1, xpd = NA)
}

plot_history <- function(results, quantity = c("ancestry", "contribution", "arrived")) {
  quantity <- match.arg(quantity)
  history <- part_of(results, "history", "history")
  sources <- unique(history$source[history$quantity == "ancestry"])
  bands <- history[history$quantity == quantity & history$source %in% sources, ]
  if (nrow(bands) == 0) stop('Only the flexible model has the quantity "arrived".', call. = FALSE)
  if (is.null(bands[["ago"]])) bands$ago <- max(history$generation) - bands$generation
  labels <- c(ancestry = "Ancestry", contribution = "Fraction of the parents", arrived = "Ancestry that had arrived")
  graphics::plot(
    NULL, xlim = rev(range(bands$ago)), ylim = c(0, max(bands$upper)), xlab = "Generations ago",
    ylab = labels[[quantity]], bty = "l", las = 1
  )
  colours <- source_colours(length(sources))
  by_source <- split(bands, factor(bands$source, sources))
  Map(function(own, fill) {
    graphics::polygon(c(own$ago, rev(own$ago)), c(own$lower, rev(own$upper)), col = fill, border = NA)
  }, by_source, grDevices::adjustcolor(colours, 0.2))
  Map(function(own, colour) graphics::lines(own$ago, own$median, col = colour, lwd = 2), by_source, colours)
  legend_above(sources, colours)
  invisible(bands)
}

plot_posterior <- function(results, parameters = NULL) {
  draws <- part_of(results, "draws", "draws from a joint posterior")
  known <- rownames(results$parameters)
  if (is.null(parameters)) parameters <- known
  unknown <- setdiff(parameters, known)
  if (length(unknown) > 0) stop("No parameter ", toString(unknown), ". Choose from: ", toString(known), call. = FALSE)
  before <- graphics::par(mfrow = grDevices::n2mfrow(min(length(parameters), 12)), mar = c(2.5, 1, 2, 1))
  on.exit(graphics::par(before))
  weights <- draws[[ncol(draws)]]
  for (name in parameters) {
    values <- draws[[name]]
    is_whole <- all(values == round(values)) && diff(range(values)) <= 40
    breaks <- if (is_whole) seq(min(values) - 0.5, max(values) + 0.5) else pretty(values, 30)
    heights <- tapply(weights, cut(values, breaks, include.lowest = TRUE), sum, default = 0)
    graphics::plot(NULL, xlim = range(breaks), ylim = c(0, max(heights)), main = name, yaxt = "n", ylab = "", bty = "n")
    graphics::rect(utils::head(breaks, -1), 0, breaks[-1], heights, col = source_colours(1), border = NA)
    graphics::abline(v = unlist(results$parameters[name, c("lower", "median", "upper")]), lty = c(2, 1, 2))
  }
  invisible(draws[parameters])
}

plot_people <- function(results) {
  people <- part_of(results, "people", "table of people")
  columns <- names(people)[startsWith(names(people), "ancestry.")]
  if (length(columns) == 0) stop("These results do not give each person's ancestry.", call. = FALSE)
  is_shown <- stats::complete.cases(people[columns])
  if (!is.null(people$status)) is_shown <- is_shown & people$status == "used"
  people <- people[is_shown, ]
  groups <- if (is.null(people$population)) rep("", nrow(people)) else people$population
  groups <- factor(groups, unique(groups))
  rows <- order(groups, -people[[columns[1]]])
  # An estimate can lie a little outside 0 to 1.
  shares <- proportions(pmax(t(as.matrix(people[rows, columns])), 0), 2)
  dimnames(shares) <- list(substring(columns, nchar("ancestry.") + 1), people$name[rows])
  colours <- source_colours(length(columns))
  gaps <- c(0, diff(as.integer(groups[rows]))) * nrow(people) / 50
  places <- graphics::barplot(shares, space = gaps, col = colours, border = NA, axisnames = FALSE, ylab = "Ancestry", las = 1)
  graphics::axis(1, tapply(places, groups[rows], mean), levels(groups), tick = FALSE)
  legend_above(rownames(shares), colours)
  invisible(t(shares))
}
