/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Slurm loads each plugin privately, so one shim can find another only by its file. */

#include "hooks.h"

#include <dlfcn.h>

void *find_in_plugin(const char *file, const char *symbol)
{
	char *folders = xstrdup(slurm_conf.plugindir), *rest = NULL;
	void *found = NULL;

	for (char *folder = strtok_r(folders, ":", &rest); folder && !found;
	     folder = strtok_r(NULL, ":", &rest)) {
		char *path = xstrdup_printf("%s/%s", folder, file);
		void *plugin = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);

		/* The shims are linked never to be unloaded, so the symbol outlives the handle. */
		if (plugin) {
			found = dlsym(plugin, symbol);
			dlclose(plugin);
		}
		xfree(path);
	}
	xfree(folders);
	return found;
}
