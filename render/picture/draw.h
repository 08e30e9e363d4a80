/* SPDX-License-Identifier: MIT */
/* Drawing a picture that has been laid out. */
#ifndef KR_DRAW_H
#define KR_DRAW_H

#include "picture/picture.h"

#define KR_MAX_TICKS 256
#define KR_AXIS_HEIGHT 24
#define KR_HEADING_HEIGHT 30
#define KR_OWNER_HEIGHT 19
#define KR_PIN_HEIGHT 14
#define KR_SWATCH 12
#define KR_NAME_LINE 14
#define KR_NAME_ROOM (KR_PLOT_LEFT - KR_MARGIN - 10)

struct kr_axis {
	int64_t step_ns;
	int64_t first_ns; /* the first tick, in the first trace's time */
	int count;
	int xs[KR_MAX_TICKS];
};

struct kr_scene {
	const struct kutap_picture *picture;
	const struct kr_palette *palette;
	const struct kr_painter *painter;
	struct kr_axis axis;
	int columns;
};

struct kr_legend {
	const struct kr_scene *scene;
	double left; /* of each line */
	double x;
	int middle;
	const char *heading; /* to be drawn before the next item, on a new line */
};

/* draw_rows.c */
void kr_draw(const struct kutap_picture *picture, const struct kr_painter *painter);

/* draw_frame.c. The titles, header and notes return the height at which they end. */
struct kr_scene kr_scene(const struct kutap_picture *picture, const struct kr_painter *painter);
int kr_draw_titles(const struct kr_scene *scene);
int kr_draw_header(const struct kr_scene *scene);
int kr_draw_notes(const struct kr_scene *scene, int top);
int kr_draw_notes_with(const struct kr_scene *scene, int top, const char *last_note);
/* One, two or five times a power of ten. */
int64_t kr_round_step_ns(double least_ns);
void kr_draw_axes(const struct kr_scene *scene);
/* Writes an item's words, and returns where its symbol goes. */
double kr_add_to_legend(struct kr_legend *legend, const char *meaning);

/* draw_lane.c */
void kr_draw_ground(const struct kr_scene *scene, int top, int height);
void kr_draw_lane(const struct kr_scene *scene, const struct kr_lane *lane, double capacity,
		  int top, int height);
void kr_draw_labels(const struct kr_scene *scene, const struct kr_panel *panel,
		    enum kutap_layer layer, const struct kr_lane *lane, int top, int height);
void kr_draw_heat(const struct kr_scene *scene, const struct kr_row *row);
void kr_draw_counter(const struct kr_scene *scene, const struct kr_row *row);
void kr_draw_swatch(const struct kr_scene *scene, enum kr_colour_class cls, double x, double y,
		    double width, double height);

/* draw_overlays.c */
void kr_draw_owners(const struct kr_scene *scene, const struct kr_row *row);
void kr_draw_pin(const struct kr_scene *scene, enum kr_pin_kind kind, double x, double middle);
void kr_draw_pins(const struct kr_scene *scene, const struct kr_row *row);
void kr_draw_arrow(const struct kr_scene *scene, double from_x, double from_y, double to_x,
		   double to_y);
void kr_draw_wakeups(const struct kr_scene *scene, const struct kr_panel *panel);
void kr_draw_shade(const struct kr_scene *scene);

#endif
