/* What a result's name and bytes tell of it: a log, a checkpoint, a database, or half an archive.
 */
#pragma once

#include "stage/out/out_table.h"

/* As train.log or metrics.csv. */
bool out_name_is_log(const char *name);
/* The second kind, which may as well be a result that is written once. */
bool out_name_is_table(const char *name);
/* As last.ckpt or state.txt; and for a folder, as checkpoint-500 or global_step20. */
bool out_name_is_checkpoint(const char *name, bool is_dir);
/* The length of the database's path, if `path` may be one of SQLite's files beside it; else 0. */
size_t out_name_database_len(const char *path);

/* Reads the file or link at `full_path`, which has been looked at. Returns 0 or errno. */
int out_contents_examine(struct out_file *file, const char *full_path);
