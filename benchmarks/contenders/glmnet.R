# glmnet's side of the exchange that benchmarks/worker.py describes.

reply <- function(...) {
  cat("reply {", sprintf(...), "}\n", sep = "")
  flush(stdout())
}

if (!suppressMessages(require(glmnet, quietly = TRUE))) {
  reply('"missing": true')
  quit()
}

arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
family <- arguments[2]
task <- arguments[3]
cores <- as.integer(arguments[4])

read <- function(name) {
  path <- paste0(name, ".f64")
  readBin(path, "double", file.size(path) / 8)
}

shape <- read("shape")
y <- read("y")
if (family == "cox") y <- matrix(y, ncol = 2, byrow = TRUE, dimnames = list(NULL, c("time", "status")))
fold <- read("fold")
l1_ratios <- read("l1_ratios")
alphas <- matrix(read("alphas"), ncol = length(l1_ratios))
if (file.exists("X.f64")) {
  X <- read("X")
  dim(X) <- shape
} else {
  X <- sparseMatrix(read("row"), read("column"), x = read("entry"), dims = shape, index1 = FALSE)
}

# cv.glmnet spreads folds over a foreach backend. This one forks, and needs no further package.
foreach::setDoPar(function(loop, body, envir, data) {
  steps <- as.list(iterators::iter(loop))
  parallel::mclapply(steps, function(step) eval(body, step, envir), mc.cores = cores)
})

run <- function(solver, i, ...) {
  solver(X, y, family = family, alpha = l1_ratios[i], lambda = alphas[, i],
         standardize = FALSE, maxit = 1e8, ...)
}

# `coef` has a column per model with the intercept on top, and comes as a list for classes.
as_fit <- function(coef, alpha, l1_ratio) {
  coef <- as.matrix(if (is.list(coef)) do.call(cbind, coef) else coef)
  if (family == "cox") coef <- rbind(0, coef)
  list(coef = coef[-1, ], intercept = coef[1, ], alpha = alpha, l1_ratio = l1_ratio,
       output = numeric())
}

if (task == "stability") resamples <- asplit(matrix(read("resamples"), nrow = shape[1] %/% 2), 2)

selection_frequencies <- function(options) {
  count <- function(share) {
    total <- 0
    for (rows in share) {
      model <- glmnet(X[rows, ], y[rows], lambda = alphas[, 1], standardize = FALSE, maxit = 1e8,
                      type.gaussian = options$updates)
      total <- total + (as.matrix(model$beta) != 0)
    }
    total
  }
  n_shares <- if (options$parallel) cores else 1
  shares <- split(resamples, seq_along(resamples) %% n_shares)
  counts <- Reduce(`+`, parallel::mclapply(shares, count, mc.cores = n_shares))
  as_fit(rbind(0, counts / length(resamples)), alphas[, 1], 1)
}

solve_with <- function(options) {
  if (task == "stability") return(selection_frequencies(options))
  if (task != "cv") {
    model <- run(glmnet, 1, type.gaussian = options$updates)
    return(as_fit(coef(model), model$lambda, l1_ratios))
  }
  models <- lapply(seq_along(l1_ratios), function(i) {
    run(cv.glmnet, i, foldid = fold, parallel = options$parallel, type.gaussian = options$updates)
  })
  best <- which.min(sapply(models, function(model) min(model$cvm)))
  as_fit(coef(models[[best]], s = "lambda.min"), models[[best]]$lambda.min, l1_ratios[best])
}

# Covariance updates pay on tall dense data, also beyond the 500 columns where the default stops.
updates <- if (is.matrix(X) && shape[1] >= 5 * shape[2]) c("covariance", "naive") else "naive"
settings <- expand.grid(
  parallel = if (task %in% c("cv", "stability")) c(TRUE, FALSE) else FALSE,
  updates = if (family == "gaussian") updates else "naive",
  stringsAsFactors = FALSE
)
labels <- paste0(ifelse(settings$parallel, "parallel", "serial"),
                 if (family == "gaussian") paste0(", ", settings$updates))

invisible(gc())
reply('"settings": [%s], "version": "%s", "blas": ["%s"]', toString(dQuote(labels, FALSE)),
      packageVersion("glmnet"), basename(dirname(extSoftVersion()["BLAS"])))

requests <- file("stdin", "r")
while (length(request <- readLines(requests, 1))) {
  if (request == "save") {
    for (name in names(fit)) writeBin(as.double(fit[[name]]), paste0(name, ".fit"))
    reply("")
  } else {
    warned <- character()
    start <- Sys.time()
    fit <- withCallingHandlers(
      solve_with(settings[as.integer(request) + 1, ]),
      warning = function(w) warned <<- encodeString(conditionMessage(w), quote = '"')
    )
    reply('"seconds": %.6f, "warnings": [%s]', difftime(Sys.time(), start, units = "secs"),
          toString(warned))
  }
}
