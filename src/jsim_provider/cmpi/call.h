/* One call of the server's. Members that the operation does not have are NULL.
 *
 * The build puts this before both shim.c and shim.h.
 */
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
