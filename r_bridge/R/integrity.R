# Finds damage in a table's file, by the rules of pymethis/tables/columns.py.

stop_damaged <- function(path, finding) {
  stop(path, " is damaged or cut short (", finding, "). Copy it, or make it again.", call. = FALSE)
}

# Returns whether the file's footer has a checksum, and stops if it has one that does not match. The checksum is
# the CRC-32 of all the bytes before it, followed by that of all the bytes after.
check_stamp <- function(path) {
  size <- file.size(path)
  connection <- file(path, "rb")
  on.exit(close(connection))
  seek(connection, max(size - 10, 0))
  footer <- min(max(readBin(connection, "integer", endian = "little"), 0, na.rm = TRUE) + 10, size)
  seek(connection, size - footer)
  bytes <- readBin(connection, "raw", footer)
  start <- grepRaw("pymethis.crc32=", bytes, fixed = TRUE) + 15
  if (length(start) == 0) return(FALSE)
  found <- c(
    digest::digest(path, "crc32", file = TRUE, length = size - footer + start - 1),
    digest::digest(bytes[-seq_len(start + 15)], "crc32", serialize = FALSE)
  )
  digits <- charToRaw(paste(chartr(" ", "0", sprintf("%8s", found)), collapse = ""))
  if (!identical(digits, bytes[start + 0:15])) stop_damaged(path, "its checksum does not match")
  TRUE
}

# For a table with no checksum: looks for repeated row numbers, or the zeros that a failed write leaves. Simulations
# are independent, so a long run of zeros in a column that has few elsewhere cannot be a coincidence.
check_unstamped <- function(rows, path) {
  if (anyDuplicated(rows$row + as.integer(rows$scenario) * 2^31)) stop_damaged(path, "a row's number is repeated")
  by_number <- order(rows$row)
  by_scenario <- split(by_number, rows$scenario[by_number], drop = TRUE)
  for (name in names(Filter(function(column) is.double(column) && any(column == 0, na.rm = TRUE), rows))) {
    for (own in by_scenario) {
      is_zero <- rows[[name]][own] %in% 0
      runs <- rle(is_zero)
      longest <- max(runs$lengths[runs$values], 0)
      others <- length(own) - longest
      share_elsewhere <- (sum(is_zero) - longest + 1) / (others + 2)
      if (min(longest, others) >= 16 && length(own) * share_elsewhere^longest < 1e-12) {
        stop_damaged(path, paste(name, "is 0 in", longest, "rows on end"))
      }
    }
  }
}
