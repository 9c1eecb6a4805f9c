# R's limma and edgeR, from the matrix to the table: Rscript peers.R SIDE TASK FOLDER
arguments <- commandArgs(TRUE)
suppressMessages(library(arguments[1], character.only = TRUE))
folder <- arguments[3]
samples <- read.csv(file.path(folder, "samples.csv"), row.names = 1, stringsAsFactors = TRUE)
read <- function(name) {
  path <- file.path(folder, paste0(name, ".bin"))
  if (!file.exists(path)) return(NULL)
  values <- matrix(readBin(path, "double", file.size(path) / 8), ncol = nrow(samples))
  rownames(values) <- paste0("gene", seq_len(nrow(values)) - 1)
  values
}
y <- read("X")
if (is.null(y)) {
  channels <- new("RGList", list(R = read("red"), G = read("green"), Rb = read("red_background"), Gb = read("green_background")))
  layout <- list(ngrid.r = 4, ngrid.c = 4, nspot.r = 25, nspot.c = 50)
}
design <- function() model.matrix(~ group + batch + age, samples)
tabulated <- function(fit, ...) {
  fit <- eBayes(fit, ...)
  topTable(fit, coef = 2, number = Inf)
  fit
}
from_counts <- function(design) {
  kept <- filterByExpr(y, group = samples$group)
  counts <- calcNormFactors(DGEList(y[kept, ]))
  fit <- tabulated(voomLmFit(counts, design, span = min(1, 0.3 + 0.7 * (50 / sum(kept))^(1 / 3))))
  replace(rep(NA_real_, nrow(y)), kept, fit$coefficients[, 2])
}
sets <- function() lapply(0:499, function(i) rownames(y)[(i * 37 + (0:49) * 101) %% nrow(y) + 1])

task <- switch(arguments[2],
  plain = function() tabulated(lmFit(y, design()))$t[, 2],
  robust = function() tabulated(lmFit(y, design()), trend = TRUE, robust = TRUE)$t[, 2],
  missing = function() tabulated(lmFit(y, design()))$coefficients[, 2],
  voom = function() from_counts(design()),
  paired = function() from_counts(model.matrix(~ group + donor, samples)),
  block = function() {
    correlation <- duplicateCorrelation(y, design(), block = samples$block)$consensus.correlation
    tabulated(lmFit(y, design(), block = samples$block, correlation = correlation))$t[, 2]
  },
  contrasts = function() {
    fit <- eBayes(lmFit(y, design())[, 2:51])
    lapply(1:50, function(k) topTable(fit, coef = k, number = Inf))
    rep(fit$Amean, each = 50)
  },
  quantile = function() normalizeBetweenArrays(y, "quantile")[, 1],
  median = function() normalizeBetweenArrays(y, "scale")[, 1],
  cyclic_loess = function() normalizeBetweenArrays(y, "cyclicloess")[, 1],
  batch = function() removeBatchEffect(y, samples$batch, design = model.matrix(~ group, samples))[, 1],
  camera = function() {
    tabulated(lmFit(y, design()))
    sort(camera(y, ids2indices(sets(), rownames(y)), design(), 2)$PValue)
  },
  fry = function() {
    tabulated(lmFit(y, design()))
    fry(y, ids2indices(sets(), rownames(y)), design(), 2)
    NULL
  },
  subtract = function() backgroundCorrect(channels, "subtract")$R[, 1],
  ratios = function() MA.RG(channels, bc.method = "none")$M[, 1],
  within_median = function() normalizeWithinArrays(channels, layout, "median", bc.method = "none")$M[, 1],
  normexp = function() backgroundCorrect(channels, "normexp", verbose = FALSE)$R[, 1],
  loess = function() normalizeWithinArrays(channels, layout, "loess", bc.method = "none")$M[, 1],
  print_tip = function() normalizeWithinArrays(channels, layout, "printtiploess", bc.method = "none")$M[, 1]
)

megabytes <- function(field) {
  as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE))) / 1024
}
invisible(gc())
cat("5", file = "/proc/self/clear_refs")
before <- megabytes("VmRSS")
times <- c()
while (length(times) < 15 && sum(times[-1]) < 1.5 && sum(times) < 8) {
  start <- Sys.time()
  answer <- task()
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  if (length(times) == 1) extra <- megabytes("VmHWM") - before
}
if (!is.null(answer)) writeBin(as.vector(answer), file.path(folder, paste0(arguments[1], ".answer")))
cat(sprintf('{"seconds": %f, "first": %f, "extra_mb": %f}\n', min(times), times[1], extra))
