/* SPDX-License-Identifier: GPL-2.0-or-later */

/*
 * The nodes that are held for a move, as a reservation. An admin can see it, Slurm tries its job
 * before all others, and it ends by itself if stagger stops. FLEX lets the job run past that end or
 * on other nodes, and NO_HOLD_JOBS lets it queue as usual afterwards.
 */

#include "shim.h"

#define PREFIX "stagger-move-"
/* Slurm saves its state within 5 s. */
#define SAVED_S 6

struct name {
	char text[sizeof(PREFIX "4294967295")];
};

static struct name name_of(uint32_t id)
{
	struct name name;

	snprintf(name.text, sizeof(name.text), PREFIX "%" PRIu32, id);
	return name;
}

static slurmctld_resv_t *find_hold(uint32_t id)
{
	slurmctld_resv_t *hold = resv_list ? find_resv_name(name_of(id).text) : NULL;

	return hold && reservation_is_sound(hold) ? hold : NULL;
}

bool is_in_other_reservation(job_record_t *job)
{
	return job->resv_name && xstrcmp(job->resv_name, name_of(job->job_id).text);
}

bool hold_exists(uint32_t id)
{
	return find_hold(id);
}

bool hold_is_whole(uint32_t id)
{
	slurmctld_resv_t *hold = find_hold(id);

	return hold && hold->node_bitmap && bit_super_set(hold->node_bitmap, avail_node_bitmap);
}

/* Slurm would look the owner up while it is locked, perhaps over the network. So a hold is made for root at first. */
static void hand_over(slurmctld_resv_t *hold, job_record_t *job)
{
	if (!hold || hold->user_cnt != 1)
		return;
	hold->user_list[0] = job->user_id;
	xfree(hold->users);
	hold->users = xstrdup_printf("%" PRIu32, job->user_id);
	if (hold->assoc_list) {
		xfree(hold->assoc_list);
		hold->assoc_list = xstrdup_printf(",%" PRIu32 ",", job->assoc_id);
	}
}

/* Static, or Slurm would put a node of its own choice in the place of one that fails. */
bool hold_make(job_record_t *job, bitstr_t *nodes, time_t until, const char **refusal)
{
	resv_desc_msg_t *request = xmalloc(sizeof(*request));
	int rc;

	slurm_init_resv_desc_msg(request);
	request->name = xstrdup(name_of(job->job_id).text);
	request->users = xstrdup("root");
	request->node_list = bitmap2node_name(nodes);
	request->partition = xstrdup(job->part_ptr->name);
	request->end_time = until;
	request->flags = RESERVE_FLAG_FLEX | RESERVE_FLAG_NO_HOLD_JOBS | RESERVE_FLAG_IGN_JOBS | RESERVE_FLAG_STATIC;
	if ((rc = create_reservation(request)) != SLURM_SUCCESS)
		*refusal = slurm_strerror(rc);
	else
		hand_over(find_hold(job->job_id), job);
	slurm_free_resv_desc_msg(request);
	return rc == SLURM_SUCCESS;
}

static void leave(job_record_t *job)
{
	xfree(job->resv_name);
	validate_job_resv(job);
	/* sreport would count its run only for as long as the hold lasted. */
	if (IS_JOB_RUNNING(job))
		TELL_ACCOUNTING(job);
}

void hold_claim(job_record_t *job)
{
	if (job->resv_name || !find_hold(job->job_id))
		return;
	job->resv_name = xstrdup(name_of(job->job_id).text);
	if (validate_job_resv(job) != SLURM_SUCCESS)
		leave(job);
}

/*
 * `job` is NULL if Slurm has forgotten it. After a crash, Slurm holds a job whose reservation is gone.
 * So one that the job was in lasts until the job has been saved without it, and Slurm then purges it.
 */
void hold_release(uint32_t id, job_record_t *job)
{
	slurmctld_resv_t *hold = find_hold(id);
	struct name name = name_of(id);
	time_t saved = time(NULL) + SAVED_S;

	if (job && !xstrcmp(job->resv_name, name.text)) {
		leave(job);
		schedule_job_save();
		if (hold)
			hold->end_time = MIN(hold->end_time, saved);
		last_resv_update = time(NULL);
	} else if (hold && (hold->end_time > saved || hold->end_time < time(NULL))) {
		delete_resv(&(reservation_name_msg_t){ .name = name.text });
	}
}

static int note_holder(void *item, void *list)
{
	slurmctld_resv_t *hold = item;
	struct holders *holders = list;
	uint32_t id;

	if (holders->count < MAX_HOLDERS && reservation_is_sound(hold) && !xstrncmp(hold->name, PREFIX, strlen(PREFIX)) &&
	    (id = strtoul(hold->name + strlen(PREFIX), NULL, 10)) && !xstrcmp(hold->name, name_of(id).text))
		holders->ids[holders->count++] = id;
	return 0;
}

void list_holders(struct holders *holders)
{
	if (resv_list)
		list_for_each(resv_list, note_holder, holders);
}
