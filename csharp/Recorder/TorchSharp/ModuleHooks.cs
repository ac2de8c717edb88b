#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;
using System.Linq.Expressions;
using System.Reflection;
using static TorchSharp.torch;

/// <summary>
/// Forward hooks for modules of any signature. TorchSharp types each hook by its module's inputs
/// and result, so they are made by reflection.
/// </summary>
internal sealed class ModuleHooks
{
    private readonly List<object> _removers = new();

    /// <summary>Returns false for a module that cannot be called, such as a <c>ModuleList</c>.</summary>
    public bool Add(nn.Module module, Action<object?[]> before, Action<object?> after)
    {
        if (Registration(module, "register_forward_pre_hook") is not { } pre || Registration(module, "register_forward_hook") is not { } post)
        {
            return false;
        }
        // A hook gets the module, its inputs, and afterwards its result.
        Register(module, pre, given => before(given[1..]));
        Register(module, post, given => after(given[^1]));
        return true;
    }

    public void RemoveAll()
    {
        _removers.ForEach(remover => remover.GetType().GetMethod("remove")!.Invoke(remover, null));
        _removers.Clear();
    }

    private static MethodInfo? Registration(nn.Module module, string name) => module.GetType().GetMethods()
        .FirstOrDefault(it => it.Name == name && it.GetParameters()[0].ParameterType != typeof(Action<nn.Module>));

    private void Register(nn.Module module, MethodInfo registration, Action<object?[]> observe)
    {
        Type hook = registration.GetParameters()[0].ParameterType;
        MethodInfo signature = hook.GetMethod("Invoke")!;
        ParameterExpression[] given = Array.ConvertAll(signature.GetParameters(), it => Expression.Parameter(it.ParameterType));
        // What a hook returns replaces the input or the result. Null leaves them, but a tuple cannot be null.
        Expression unchanged = given[^1].Type == signature.ReturnType ? given[^1] : Expression.Default(signature.ReturnType);
        Expression boxed = Expression.NewArrayInit(typeof(object), given.Select(it => Expression.Convert(it, typeof(object))));
        Expression body = Expression.Block(Expression.Invoke(Expression.Constant(observe), boxed), unchanged);
        _removers.Add(registration.Invoke(module, new object[] { Expression.Lambda(hook, body, given).Compile() })!);
    }
}
