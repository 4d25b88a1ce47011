/* What Python sees of shim.c. The server's objects are opaque to it. */

typedef union { ...; } CMPIValue;
typedef struct { unsigned short type; unsigned short state; CMPIValue value; ...; } CMPIData;

/* One call of the server's. Members that the operation does not have are NULL. */
typedef struct {
    const char *operation;
    const char *provider;
    const void *broker, *context, *result, *path, *instance, *filter, *inputs, *outputs;
    const char **properties;
    const char *method, *query, *language, *result_class, *role, *result_role;
    int is_terminating;
    int status;
    void *message;
} Call;

extern "Python" void jsim_answer(Call *call);

#define CMPI_boolean ...
#define CMPI_char16 ...
#define CMPI_uint8 ...
#define CMPI_uint16 ...
#define CMPI_uint32 ...
#define CMPI_uint64 ...
#define CMPI_sint8 ...
#define CMPI_sint16 ...
#define CMPI_sint32 ...
#define CMPI_sint64 ...
#define CMPI_real32 ...
#define CMPI_real64 ...
#define CMPI_string ...
#define CMPI_chars ...
#define CMPI_dateTime ...
#define CMPI_ref ...
#define CMPI_instance ...
#define CMPI_ARRAY ...
#define CMPI_nullValue ...
#define CMPI_notFound ...
#define CMPI_badValue ...
#define CMPI_RC_DO_NOT_UNLOAD ...

/* These give NULL, or a status other than 0, if the server refuses. */
const char *server_name(const void *broker);
void *new_string(const void *broker, const char *text);
void *new_datetime(const void *broker, const char *text);
void *new_array(const void *broker, unsigned size, unsigned short type);
void *new_path(const void *broker, const char *name_space, const char *class_name);
void *new_instance(const void *broker, const void *path);
void *clone_instance(const void *instance);
void *path_of(const void *instance);
void release(void *object);

int set_element(void *array, unsigned index, const void *value, unsigned short type);
int set_key(void *path, const char *name, const void *value, unsigned short type);
int set_property(void *instance, const char *name, const void *value, unsigned short type);
int set_argument(void *arguments, const char *name, const void *value, unsigned short type);
int set_property_filter(void *instance, const char **properties);

const char *text_of(const void *string);
const char *datetime_text(const void *datetime);
const char *class_of(const void *path);
const char *namespace_of(const void *path);
const char *principal_of(const void *context);
unsigned count_elements(const void *array);
unsigned count_keys(const void *path);
unsigned count_properties(const void *instance);
unsigned count_arguments(const void *arguments);
void get_element(const void *array, unsigned index, CMPIData *data);
const char *get_key(const void *path, unsigned index, CMPIData *data);
const char *get_property(const void *instance, unsigned index, CMPIData *data);
const char *get_argument(const void *arguments, unsigned index, CMPIData *data);

int return_instance(const void *result, const void *instance);
int return_path(const void *result, const void *path);
int return_value(const void *result, const void *value, unsigned short type);
int return_done(const void *result);

void *context_for_thread(const void *broker, const void *context);
int attach_thread(const void *broker, const void *context);
int detach_thread(const void *broker, const void *context);
int deliver_indication(const void *broker, const void *context, const char *name_space, const void *indication);
