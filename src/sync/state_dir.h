/* The folder on the laptop where hpcsync keeps what it knows between runs. */
#ifndef SYNC_STATE_DIR_H
#define SYNC_STATE_DIR_H

/* $XDG_STATE_HOME/hpcsync, to free. NULL without memory, or without a home. */
char *state_dir(void);

/* What `dir` of this account last resolved to, to free; or NULL. It only saves a round trip, so
 * neither call reports a failure. A NULL `root` forgets it. */
char *state_dir_last_root(const char *account, const char *dir);
void state_dir_set_last_root(const char *account, const char *dir, const char *root);

#endif
